"""Windows Python under Wine, with this checkout installed in a virtual environment as pip would do it."""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

from filelock import FileLock

from tests.support.conda import conda_tool
from tests.support.debian import debian_program
from tests.support.places import ROOT, TOOLS, missing

# pip judges markers by the system that it runs on, so what only Windows needs is named here.
_FOR_TESTS = ["pytest", "pytest-timeout", "hypothesis", "pillow", "colorama", "tzdata"]
_MAKE_LAUNCHER = """
import sys
from pip._vendor.distlib.scripts import ScriptMaker
ScriptMaker(None, sys.prefix + "/Scripts").make(sys.argv[1])
"""


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    """Everything that it writes is in `folder`, but for compiled modules."""

    def __init__(self, folder):
        self.folder = folder
        self._wine = debian_program(["wine"], ["wine", "wine64"])
        self._base, node = conda_tool("windows-python"), conda_tool("windows-node")
        self.python = folder / "venv/Scripts/python.exe"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "CI": os.environ.get("CI", ""),
            "WINEPREFIX": str(folder / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",  # Or Wine offers to download them.
            "WINEPATH": ";".join(map(windows_path, (self._base, self._base / "Library/bin", node))),
            "PYTHONPYCACHEPREFIX": windows_path(TOOLS / "windows-pycache"),
        }

    def run(self, *command):
        """Returns the output, and fails with it unless the status is 0."""
        log = self.folder / f"{os.urandom(4).hex()}.log"
        with log.open("wb") as output:  # Not a pipe, which Wine's own services would keep open.
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            status = subprocess.call([self._wine, *command], env=self.environment, cwd=ROOT, **streams)
        assert status == 0, log.read_text(errors="replace")
        return log.read_text(errors="replace")

    @contextmanager
    def running(self):
        (self.folder / "prefix").mkdir(exist_ok=True)
        server = shutil.which("wineserver") or missing("wineserver is not on PATH")
        subprocess.run([server, "--persistent"], env=self.environment, check=True)
        try:
            self.run("winecfg", "-v", "win10")
            self._install()
            yield self
        finally:
            subprocess.run([server, "--kill"], env=self.environment, check=False)

    def _install(self):
        settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
        project, extras = settings["project"], settings["project"]["optional-dependencies"]
        libraries = _libraries([*project["dependencies"], *extras["anthropic"], *extras["openai"], *_FOR_TESTS])
        venv = self.python.parents[1]
        self.run(self._base / "python.exe", "-m", "venv", "--without-pip", windows_path(venv))
        sources = [
            (ROOT / package).parent for package in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        ]
        (venv / "Lib/site-packages/checkout.pth").write_text("\n".join(map(windows_path, [*sources, libraries])))
        self.run(self.python, "-c", _MAKE_LAUNCHER, f"sidecar = {project['scripts']['sidecar']}")


def _libraries(requirements):
    """Returns a folder that holds their Windows wheels, and pip."""
    folder, wanted = TOOLS / "windows-libraries", "\n".join(requirements)
    receipt = folder / "requirements.txt"
    with FileLock(TOOLS / "windows-libraries.lock"):
        if not (receipt.exists() and receipt.read_text() == wanted):
            shutil.rmtree(folder, ignore_errors=True)
            target = ["--target", folder, "--platform", "win_amd64", "--python-version", "3.11"]
            options = ["--quiet", "--no-compile", "--only-binary=:all:", *target]
            done = subprocess.run(
                [sys.executable, "-m", "pip", "install", *options, "pip", *requirements], capture_output=True, text=True
            )
            if done.returncode:
                missing(f"could not install the libraries for Windows: {done.stderr[-500:]}")
            receipt.write_text(wanted)
    return folder
