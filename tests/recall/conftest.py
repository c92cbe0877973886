from contextlib import closing

import pytest

from tests.recall.rig import Rig


@pytest.fixture
def rig(home):
    with closing(Rig(home)) as made:
        yield made
