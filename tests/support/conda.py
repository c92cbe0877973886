"""Programs from conda-forge, each in a folder of its own under .tools/."""

import shutil
import subprocess

from filelock import FileLock

from tests.support.places import TOOLS, missing


def conda_tool(folder_name, package):
    """Returns .tools/<folder_name>, whose programs are in `bin`. Installs `package` there if it is absent."""
    folder = TOOLS / folder_name
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / f"{folder_name}.lock"):
        if not (folder / "bin").is_dir():
            _install(folder, package)
    return folder


def _install(folder, package):
    if not shutil.which("micromamba"):
        missing(f"{package} is not in .tools/{folder.name}, and installing it needs micromamba")
    command = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", package]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        shutil.rmtree(folder, ignore_errors=True)  # Half an install would pass for a whole one next time.
        missing(f"could not install {package}: {done.stderr[-500:]}")
