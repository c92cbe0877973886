"""Programs from Debian. Only CI installs them, since that changes the system."""

import os
import shutil
import subprocess

from filelock import FileLock

from tests.support.places import IN_CI, TOOLS, missing


def debian_program(names, packages):
    """Returns the path of the first of these programs that is there."""

    def found():
        return next(filter(None, map(shutil.which, names)), None)

    if not found() and IN_CI and shutil.which("apt-get"):
        with FileLock(TOOLS / "apt.lock"):  # Another suite may be installing too.
            _install(packages)
    return found() or missing(f"{names[0]} is not on PATH")


def _install(packages):
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for arguments in (["update"], ["install", "--yes", "--no-install-recommends", *packages]):
        done = subprocess.run(
            ["apt-get", *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            missing(f"could not install {packages[0]}: apt-get {arguments[0]} said {done.stderr[-500:]}")
