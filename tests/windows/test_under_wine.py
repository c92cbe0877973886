"""Runs other tests on Windows Python: those of this folder, and those that lean most on the system.

Under Wine a daemon takes seconds to start and a file milliseconds to open, so each group names what it is there for.
"""

import re
from typing import NamedTuple

import pytest

from tests.windows.wine import Wine

pytestmark = pytest.mark.wine


class Selection(NamedTuple):
    """`keywords` is for pytest's `-k`."""

    paths: str
    keywords: str = ""


GROUPS = {
    "starting": Selection(
        "tests/cli/test_connect.py tests/cli/test_homes.py tests/cli/test_stop.py",
        "waiting_forwarder or (at_once and short) or stale_socket or second_daemon or (aimed_at_a_copy and not tmp) "
        "or clients_are_told",
    ),
    "proxy": Selection(
        "tests/proxy/test_http.py tests/proxy/test_requests.py tests/proxy/test_without_daemon.py",
        "byte_for_byte or hangs_up or breaks_off or programs_get_in or (writes_the_summary and anthropic-True) "
        "or after_a_restart",
    ),
    "storage": Selection("tests/storage", "not hypothesis and not chained and (not test_crashes or redact or delete)"),
    "sharing": Selection(
        "tests/daemon/test_sharing.py", "interleaved or second_process or deleting or (lease and hang)"
    ),
    "kills": Selection("tests/daemon/test_kills.py", "any_moment"),
    "windows": Selection("tests/windows"),
}


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with Wine(tmp_path_factory.mktemp("wine")).running() as running:
        running.environment["SIDECAR_TEST_KILLS"] = "3"
        yield running


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("group", GROUPS)
def test_they_pass_on_windows(wine, group):
    paths, keywords = GROUPS[group]
    options = ["-p", "no:cacheprovider", "--tb=short", "--durations=5", "-k", keywords]
    print(output := wine.run(wine.python, "-m", "pytest", *options, *paths.split()))
    assert re.search(r"^\d+ passed", output, re.MULTILINE)  # Wine reports status 0 for a process that a signal ended.
