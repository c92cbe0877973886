import pytest

from tests.support.host import Daemon

# A test picks one of these by its model's name.
CONFIG = """
[models."impatient".summarizers.client]
timeout_s = 0.5

[models."narrow".summarizers.client]
context_window = 6000
"""


@pytest.fixture(scope="package")
def running_daemon(tmp_path_factory):
    with Daemon(tmp_path_factory.mktemp("daemon"), CONFIG) as daemon:
        yield daemon


@pytest.fixture
def daemon(running_daemon):
    """One process for all the tests that need only sessions of their own. None may leave a fault in its log."""
    log = running_daemon.home / "daemon.log"
    start = log.stat().st_size
    yield running_daemon
    running_daemon.close_windows()
    assert " ERROR " not in log.read_bytes()[start:].decode()


@pytest.fixture
def own_daemon(home):
    """For a test that restarts or reconfigures it."""
    with Daemon(home) as daemon:
        yield daemon
