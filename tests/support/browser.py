"""Chromium, for the tests that need a real browser."""

import os
import shutil
import subprocess

from tests.support.places import IN_CI, missing

OFFLINE_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


def chromium() -> str:
    """The executable. Only CI installs it, since that changes the system."""
    if not _found() and IN_CI and shutil.which("apt-get"):
        _install()
    return _found() or missing("Chromium is not on PATH")


def _found():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def _install():
    environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    for arguments in (["update"], ["install", "--yes", "--no-install-recommends", "chromium", "fonts-dejavu-core"]):
        done = subprocess.run(
            ["apt-get", *arguments], env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            missing(f"could not install Chromium: apt-get {arguments[0]} said {done.stderr[-500:]}")
