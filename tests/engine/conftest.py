import pytest

from tests.support.array_agent import MODES, ArrayAgent


@pytest.fixture
def start(home):
    """Starts an `ArrayAgent` in a mode and a dialect."""
    agents = []

    def started(mode, dialect, **options):
        agents.append(ArrayAgent(mode, dialect, home / str(len(agents)), **options))
        return agents[-1]

    yield started
    for agent in agents:
        agent.close()


@pytest.fixture(params=MODES)
def agent_in(request, start):
    """Runs the test for each kind of host."""
    return lambda dialect, **options: start(request.param, dialect, **options)
