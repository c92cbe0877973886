"""Runs other tests on Windows Python: those of this folder, and those that lean most on the system."""

import pytest

from tests.windows.wine import Wine

pytestmark = pytest.mark.wine

GROUPS = {
    "windows": ["tests/windows"],
    "storage": ["tests/storage"],
    "starting": ["tests/cli/test_connect.py", "tests/cli/test_homes.py", "tests/cli/test_stop.py"],
    "sharing": ["tests/daemon/test_sharing.py", "tests/daemon/test_redacting.py"],
    "kills": ["tests/daemon/test_kills.py"],
    "proxy": ["tests/proxy"],
}


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with Wine(tmp_path_factory.mktemp("wine")).running() as running:
        yield running


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("group", GROUPS)
def test_they_pass_on_windows(wine, group):
    print(wine.run(wine.python, "-m", "pytest", "-p", "no:cacheprovider", "--tb=short", *GROUPS[group]))
