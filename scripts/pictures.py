"""Runs the tutorial's commands, and takes its pictures from their reports. It needs a build, and Chromium."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PICTURES = {  # the report, and which of its figures
    "project": ("radiographs.html", 0),
    "register": ("pose.html", 0),
    "edges": ("pose.html", 1),
    "reconstruct": ("volume.html", 0),
    "calibrate": ("geometry.html", 0),
    "prepare": ("surface.html", 0),
    "align": ("aligned.html", 0),
    "adjust": ("square.html", 0),
}


def run_tutorial(folder: Path, command: str) -> None:
    for name in ("configs", "examples"):
        shutil.copytree(ROOT / name, folder, dirs_exist_ok=True)
    names = {"rayfit": command, "python3": sys.executable}
    lines = [f'{name}() {{ "{path}" "$@"; }}' for name, path in names.items()]
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "book" / "src" / "start.md").read_text(), re.S)
    subprocess.run(["sh", "-ec", "\n".join([*lines, *blocks[1:]])], cwd=folder, check=True)


def main() -> None:
    sys.path.append(str(ROOT / "tests" / "jobs"))
    from browser import Browser
    from PIL import Image

    browser = Browser()
    with tempfile.TemporaryDirectory() as folder:
        run_tutorial(Path(folder), str(ROOT / "build" / "rayfit"))
        for name, (page, place) in PICTURES.items():
            browser.open(Path(folder, page), 920)
            browser.resize(920, 2400)
            browser.run("document.querySelectorAll('.panel').forEach((panel) => panel.style.maxWidth = '400px')")
            browser.run("document.querySelectorAll('.slider').forEach((slider) => slider.remove())")
            figure = browser.all("figure")[place]
            panels = figure.find_elements("css selector", ".panel")
            image = Image.open(io.BytesIO((figure if len(panels) > 1 else panels[0]).screenshot_as_png))
            image.convert("RGB").quantize(256).save(ROOT / "book" / "src" / "pictures" / f"{name}.png", optimize=True)
    browser.driver.quit()


if __name__ == "__main__":
    main()
