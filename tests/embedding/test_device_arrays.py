"""Arrays on a GPU stay there, and their calls run on their stream."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from command import RAYFIT, ROOT

SIMULATED = Path(RAYFIT).parent / "tests" / "librayfit_simulated_library.so"


@pytest.mark.plain_build
@pytest.mark.skipif(not SIMULATED.exists(), reason="this build has no CUDA code")
def test_a_chain_of_calls_stays_on_the_device_and_its_stream(tmp_path):
    shutil.copytree(ROOT / "python" / "rayfit", tmp_path / "rayfit")
    (tmp_path / "rayfit" / "librayfit.so").symlink_to(SIMULATED)
    words = [sys.executable, Path(__file__).with_name("device_arrays.py")]
    done = subprocess.run(words, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.stdout == "equal\n", done.stderr
