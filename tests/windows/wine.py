"""Windows Python under Wine, with this checkout installed in a virtual environment as pip would do it."""

import os
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from tests.support.conda import conda_tool
from tests.support.debian import debian_program
from tests.support.places import ROOT, TOOLS, missing

# pip judges markers by the system that it runs on, so what only Windows needs is named here.
_FOR_TESTS = ["pytest", "pytest-timeout", "hypothesis", "pillow", "colorama", "tzdata"]
_MAKE_LAUNCHER = "import sys, pip._vendor.distlib.scripts as s; s.ScriptMaker(None, sys.argv[1]).make(sys.argv[2])"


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
            # Wine would offer to download the first two, and ask the last for the disk's label at every `stat`.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,mountmgr.sys=",
            "WINEPATH": ";".join(map(windows_path, (self._base, self._base / "Library/bin", node))),
            "PYTHONPYCACHEPREFIX": windows_path(TOOLS / "windows-pycache"),
        }

    def run(self, *command):
        """Returns the output, and fails with it unless the status is 0."""
        # Python cannot start on a Unix file, and Wine's own services keep a pipe open, so cmd.exe opens the file.
        log = self.folder / f"{os.urandom(4).hex()}.log"
        script = log.with_suffix(".cmd")
        words = (windows_path(word) if isinstance(word, Path) else word for word in command)
        script.write_text(f'@{subprocess.list2cmdline(words)} <NUL >"{windows_path(log)}" 2>&1\n@exit %ERRORLEVEL%\n')
        status = self._call(self._wine, "cmd", "/c", windows_path(script))
        assert status == 0, log.read_text(errors="replace")
        return log.read_text(errors="replace")

    def _call(self, *command):
        nothing = subprocess.DEVNULL
        return subprocess.call(command, env=self.environment, cwd=ROOT, stdin=nothing, stdout=nothing, stderr=nothing)

    @contextmanager
    def running(self):
        (self.folder / "prefix").mkdir(exist_ok=True)
        server = shutil.which("wineserver") or missing("wineserver is not on PATH")
        subprocess.run([server, "--persistent"], env=self.environment, check=True)
        try:
            assert self._call(self._wine, "winecfg", "-v", "win10") == 0  # Python refuses the default, Windows 7.
            self._add_random_numbers()
            self._install()
            yield self
        finally:
            subprocess.run([server, "--kill"], env=self.environment, check=False)

    def _add_random_numbers(self):
        """Wine 8 lacks a function that every library written in Rust needs. This forwards it to an older one."""
        exports = self.folder / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        library = self.folder / "prefix/drive_c/windows/system32/bcryptprimitives.dll"
        linker = debian_program(["ld"], ["binutils"])
        subprocess.run([linker, "-m", "i386pep", "--shared", "--entry=0", "-o", library, exports], check=True)

    def _install(self):
        settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
        project, extras = settings["project"], settings["project"]["optional-dependencies"]
        libraries = _libraries([*project["dependencies"], *extras["anthropic"], *extras["openai"], *_FOR_TESTS])
        venv = self.python.parents[1]
        self.run(self._base / "python.exe", "-m", "venv", "--without-pip", venv)
        sources = [
            (ROOT / package).parent for package in settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
        ]
        (venv / "Lib/site-packages/checkout.pth").write_text("\n".join(map(windows_path, [*sources, libraries])))
        self.run(self.python, "-c", _MAKE_LAUNCHER, self.python.parent, f"sidecar = {project['scripts']['sidecar']}")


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
