import os
import subprocess

import pytest

from sidecar_client import Client
from tests.support.places import SIDECAR, isolated_environment


@pytest.fixture(autouse=True)
def environment(home, monkeypatch):
    """A client with no `env` inherits this one, which has none of the user's settings."""
    for name in set(os.environ) - set(isolated_environment(home)):
        monkeypatch.delenv(name)


@pytest.fixture
def client():
    with Client(private=True, timeout=60) as client:
        yield client


@pytest.fixture
def shared_daemon(home):
    """For a test that starts it. Gives a function that stops it."""

    def stop():
        subprocess.run([SIDECAR, "stop"], env=isolated_environment(home), check=True, capture_output=True)

    yield stop
    stop()
