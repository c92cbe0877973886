from contextlib import closing

import pytest

from sidecar.recall import archive
from tests.recall.rig import Rig


@pytest.fixture(params=["flat", "database"], scope="module")
def index(request):
    """Runs a test with the index of a small session, and with that of a large one."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "database":
            patch.setattr(archive, "LARGE_LOG", 0)
        yield request.param


@pytest.fixture
def rig(home):
    with closing(Rig(home)) as made:
        yield made
