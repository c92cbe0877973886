import pytest

from tests.proxy import rig


@pytest.fixture(scope="package")
def shared_proxy(tmp_path_factory):
    with (
        rig.provider() as upstream,
        rig.Proxy(tmp_path_factory.mktemp("proxy"), upstream, "--window", rig.WINDOW) as it,
    ):
        yield it


@pytest.fixture
def proxy(shared_proxy):
    """One for all the tests that need only conversations of their own. No request may be refused or go unmanaged."""
    shared_proxy.upstream.requests.clear()
    told = len(shared_proxy.stderr)
    yield shared_proxy
    assert [each.refusal for each in shared_proxy.upstream.requests if each.refusal] == []
    assert shared_proxy.stderr[told:] == ""


@pytest.fixture
def own_proxy(home):
    """For a test that restarts something, or reads the warnings."""
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW) as it:
        yield it
