"""Runs the commands of the tutorial and the guides, and takes their pictures. It needs a build, and Chromium."""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PICTURES = {  # by the manual's page: the report, and which of its figures
    "start": {
        "project": ("radiographs.html", 0),
        "register": ("pose.html", 0),
        "edges": ("pose.html", 1),
        "reconstruct": ("volume.html", 0),
        "calibrate": ("geometry.html", 0),
        "prepare": ("surface.html", 0),
        "align": ("aligned.html", 0),
        "adjust": ("square.html", 0),
    },
    "synchrotron": {"synchrotron": ("synchrotron/result.html", 0), "rings": ("synchrotron/result.html", 1)},
    "laboratory": {"laboratory": ("laboratory/result.html", 0)},
    "register": {"limb": ("radiographs/result.html", 1)},
    "joint": {"joint": ("joint/result.html", 0)},
}


def run_page(page: str, folder: Path, command: str, root: Path = ROOT) -> str:
    """Runs a page's commands in a copy of the examples, and returns what they print."""
    for name in ("configs", "examples"):
        shutil.copytree(root / name, folder, dirs_exist_ok=True)
    names = {"rayfit": command, "python3": sys.executable}
    lines = [f'{name}() {{ "{path}" "$@"; }}' for name, path in names.items()]
    blocks = re.findall(r"```sh\n(.*?)```", (root / "book" / "src" / f"{page}.md").read_text(), re.S)
    script = "\n".join(["exec 2>&1", *lines, *(block for block in blocks if "scripts/demo" not in block)])
    done = subprocess.run(["sh", "-ec", script], cwd=folder, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout)
    return done.stdout


def main() -> None:
    sys.path.append(str(ROOT / "tests" / "jobs"))
    from browser import Browser
    from PIL import Image

    browser = Browser()
    with tempfile.TemporaryDirectory() as folder:
        for page in PICTURES:
            run_page(page, Path(folder), str(ROOT / "build" / "rayfit"))
        for name, (page, place) in (picture for pictures in PICTURES.values() for picture in pictures.items()):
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
