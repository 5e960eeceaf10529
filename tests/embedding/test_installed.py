"""What `cmake --install` gives, used from outside the source tree."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
import rayfit
from command import ROOT

pytestmark = pytest.mark.plain_build


def output(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after it is installed."""
    place = tmp_path_factory.mktemp("installed")
    output("cmake", "--install", ROOT / "build", "--prefix", place / "first")
    return (place / "first").rename(place / "moved")


@pytest.mark.parametrize("release", ["this", "first"])
def test_the_examples_build_and_run(prefix, fit, release, request):
    source, built = prefix / "share/doc/rayfit/examples", fit / "built"
    if release == "first":
        source = request.getfixturevalue("first_release") / "examples"
    output("cmake", "-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", built)
    figures = {
        line.split()[0]: np.array(line.split()[1:], float)
        for name in ("own_model", "register")
        for line in output(built / name).splitlines()
    }
    np.testing.assert_allclose([*figures["radius"], *figures["attenuation"]], [1.25, 0.4], atol=0.003)
    np.testing.assert_allclose(figures["translation"], [2, -3, 1], atol=0.02)
    np.testing.assert_allclose(figures["rotation"], [0.1, -0.05, 0.08], atol=0.002)

    fit.command = prefix / "bin/rayfit"
    digests = [fit.run(), json.loads(output(built / "run_job", fit / "job.json")), rayfit.run(fit / "job.json").summary]
    assert len({summary["digest"] for summary in digests}) == 1


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, fit, static):
    folder = next(prefix.rglob("pkgconfig"))
    asked = ["pkg-config", "--cflags", "--libs", *["--static"] * static, "rayfit"]
    flags = output(*asked, env=os.environ | {"PKG_CONFIG_PATH": str(folder)})
    flags = flags.replace("-lrayfit", "-l:librayfit.a" if static else f"-lrayfit -Wl,-rpath,{folder.parent}")
    output("cc", ROOT / "examples/run_job.c", "-o", fit / "run_job", *flags.split())
    soname = f"[librayfit.so.{rayfit.__version__.rpartition('.')[0]}]"
    assert (soname in output("readelf", "-d", fit / "run_job")) != static
    assert json.loads(output(fit / "run_job", fit / "job.json"))["converged"]


@pytest.mark.parametrize("compiler", ["gcc -x c -std=c11", "g++ -x c++ -std=c++17"])
def test_each_header_compiles_alone(prefix, compiler):
    headers = sorted((prefix / "include/rayfit").glob("*.h"))
    assert len(headers) == len(list((ROOT / "include/rayfit").iterdir()))
    for header in headers:
        flags = "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only", "-I", prefix / "include"
        output(*compiler.split(), *flags, "-", input=f"#include <rayfit/{header.name}>\n")


def test_the_man_page_and_the_completion_know_every_word(prefix, folder):
    commands = re.findall(r"(?<=  rayfit )\w+", folder.call("--help").stdout)
    options = {word for name in commands for word in re.findall(r"--[\w-]+", folder.call(name, "--help").stdout)}
    page = output("man", "--warnings", "-l", prefix / "share/man/man1/rayfit.1")
    assert [word for word in [*commands, *options] if word not in page] == []
    script = '. "$0"; COMP_CWORD=1; _rayfit rayfit "$1" rayfit; echo "${COMPREPLY[@]}"'
    file = prefix / "share/bash-completion/completions/rayfit"
    assert output("bash", "-c", script, file, "").split() == commands
    assert set(output("bash", "-c", script, file, "--").split()) == options


def test_one_version(prefix):
    assert f"Version: {rayfit.__version__}\n" in next(prefix.rglob("rayfit.pc")).read_text()
    assert next(prefix.rglob(f"librayfit.so.{rayfit.__version__}")).is_file()
