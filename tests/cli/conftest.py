import pytest

from tests.cli.shell import Shell
from tests.support.host import Daemon


@pytest.fixture(scope="package")
def shared_shell(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("shell")) as daemon:
        yield Shell(daemon.home, daemon)


@pytest.fixture
def shell(shared_shell):
    """One daemon for all the tests that need only sessions of their own."""
    yield shared_shell
    shared_shell.daemon.close_windows()


@pytest.fixture
def own_shell(home):
    """For a test that looks at every session, or at the daemon."""
    with Daemon(home) as daemon:
        yield Shell(home, daemon)
