"""Makes a wheel that carries its libraries, with their licences: scripts/python scripts/manylinux.py FOLDER

It needs Debian or Ubuntu, and the wheel needs a C library as new as that one's. Two libraries are built again from the
distribution's sources: HDF5 without its network driver, and libtiff without JBIG, which is under the GPL.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
JOBS = str(len(os.sched_getaffinity(0)))
UNDER_THE_GPL = ("libgsl", "libjbig")


def run(*words: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout


def fetch_sources(folder: Path, packages: list[str]) -> None:
    """With lists of their own, so that the machine's stay as they are."""
    (folder / "lists" / "partial").mkdir(parents=True)
    lines = run("apt-get", "indextargets", "--format", "$(ORIGIN) deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)")
    own = re.findall(r"^(?:Debian|Ubuntu) (.*(?:main|universe))$", lines, re.M)
    (folder / "sources.list").write_text("\n".join(sorted(set(own))))
    places = {"Etc::SourceList": folder / "sources.list", "Etc::SourceParts": "-", "State::Lists": folder / "lists"}
    options = [f"-oDir::{name}={place}" for name, place in (places | {"Cache": folder}).items()]
    run("apt-get", *options, "update")
    run("apt-get", *options, "source", *packages, cwd=folder)


def build_hdf5(source: Path, prefix: Path) -> None:
    plugins = run("pkg-config", "--variable=PluginDir", "hdf5-serial").strip()
    options = [f"--disable-{part}" for part in ("static", "tests", "tools", "hl")]
    options += ["--enable-threadsafe", "--enable-build-mode=production", "--with-szlib"]
    run("./configure", f"--prefix={prefix}", f"--with-default-plugindir={plugins}", *options, cwd=source)
    run("make", "-C", "src", f"-j{JOBS}", "install", cwd=source)
    version = run("pkg-config", "--modversion", "hdf5-serial")
    flags = f"Cflags: -I{prefix}/include\nLibs: -L{prefix}/lib -lhdf5\n"
    (prefix / "lib/pkgconfig/hdf5-serial.pc").write_text(f"Name: HDF5\nDescription: HDF5\nVersion: {version}{flags}")


def build_tiff(source: Path, prefix: Path) -> None:
    options = [f"-D{part}=OFF" for part in ("jbig", "cxx", "tiff-tools", "tiff-tests", "tiff-contrib", "tiff-docs")]
    options += [f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib", "-DCMAKE_BUILD_TYPE=Release"]
    run("cmake", "-B", "built", *options, cwd=source)
    run("cmake", "--build", "built", "--parallel", JOBS, "--target", "install", cwd=source)


def licence_of(library: str, sources: dict[str, Path]) -> Path:
    if library in sources:
        return sources[library] / "debian" / "copyright"
    package = run("dpkg-query", "--search", f"/*lib/*/{library}.so*").partition(":")[0]
    return Path("/usr/share/doc", package, "copyright")


def add_licences(unpacked: Path, sources: dict[str, Path]) -> None:
    folder = next(unpacked.glob("*.dist-info")) / "licenses"
    folder.mkdir(exist_ok=True)
    libraries = {re.sub(r"-[0-9a-f]{8}\..*", "", path.name) for path in (unpacked / "rayfit.libs").iterdir()}
    if any(library.startswith(UNDER_THE_GPL) for library in libraries):
        sys.exit(f"the wheel would carry a library under the GPL: {sorted(libraries)}")
    for library in libraries:
        licence = licence_of(library, sources)
        shutil.copy(licence, folder / f"{library}.txt")
        for name in re.findall(r"/usr/share/common-licenses/([\w.-]*\w)", licence.read_text()):
            shutil.copy(f"/usr/share/common-licenses/{name}", folder)
    if b"cudaLaunchKernel" in (unpacked / "rayfit" / "librayfit.so").read_bytes():
        toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
        terms = [*toolkit.glob("EULA.txt"), *toolkit.glob("**/*cuda_runtime*/licenses/*")]
        if not terms:
            sys.exit(f"NVIDIA's runtime is linked, but {toolkit} does not hold its licence")
        shutil.copy(terms[0], folder / "cudart.txt")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sources", nargs=2, default=["hdf5", "tiff"], help="as apt-get source takes them")
    arguments = parser.parse_args()
    run(ROOT / "scripts" / "install-packages", "build", "wheel")
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        prefix, tools = work / "prefix", work / "tools" / "bin"
        fetch_sources(work, arguments.sources)
        sources = {f"lib{stem}": next(work.glob(f"{stem}-*")) for stem in ("hdf5", "tiff")}
        build_tiff(sources["libtiff"], prefix)
        build_hdf5(sources["libhdf5"], prefix)

        run(sys.executable, "-m", "venv", tools.parent)
        run(tools / "pip", "install", "auditwheel", "patchelf", "wheel")
        os.environ |= {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
        os.environ |= {"PATH": f"{tools}:{os.environ['PATH']}", "CMAKE_BUILD_PARALLEL_LEVEL": JOBS}
        options = [f"--config-settings=cmake.define.RAYFIT_{module}=OFF" for module in ("GSL", "MPI")]
        run(tools / "pip", "wheel", "--no-deps", "--wheel-dir", work / "plain", *options, ROOT)
        run("auditwheel", "repair", "--strip", "--wheel-dir", work / "repaired", *work.glob("plain/*.whl"))
        run("wheel", "unpack", "--dest", work / "unpacked", *work.glob("repaired/*.whl"))
        unpacked = next((work / "unpacked").iterdir())
        add_licences(unpacked, sources)
        arguments.folder.mkdir(parents=True, exist_ok=True)
        print(run("wheel", "pack", "--dest-dir", arguments.folder, unpacked), end="")


if __name__ == "__main__":
    main()
