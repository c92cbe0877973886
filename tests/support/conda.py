"""Programs from conda-forge, each in a folder of its own under .tools/."""

import shutil
import subprocess

from filelock import FileLock

from tests.support.places import TOOLS, missing

# By folder. Pinned, so that a new release of an editor or a checker cannot fail a commit that changed nothing.
PACKAGES = {
    "code-server": "code-server=4.114.0",
    "lua-language-server": "lua-language-server=3.17.1",
    "node": "nodejs=22.22.3",
    "nvim": "nvim=0.12.2",
    "nvim-0.11": "nvim=0.11.7",
    "stylua": "stylua=2.5.2",
    "windows-node": "nodejs=22.22.2",
    "windows-python": "python=3.11.16",
}


def conda_tool(folder_name):
    """Returns .tools/<folder_name>, whose programs are in `bin`. Installs its package if that version is absent."""
    folder, package = TOOLS / folder_name, PACKAGES[folder_name]
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / f"{folder_name}.lock"):
        if not any(folder.glob(f"conda-meta/{package.replace('=', '-')}-*.json")):
            _install(folder, package)
    return folder


def _install(folder, package):
    if not shutil.which("micromamba"):
        missing(f"{package} is not in .tools/{folder.name}, and installing it needs micromamba")
    shutil.rmtree(folder, ignore_errors=True)
    command = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", package]
    command += ["--platform", "win-64"] if folder.name.startswith("windows-") else []
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        shutil.rmtree(folder, ignore_errors=True)  # Half an install would pass for a whole one next time.
        missing(f"could not install {package}: {done.stderr[-500:]}")
