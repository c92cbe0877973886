"""One server and one window serve every test, since each takes many seconds to start."""

import pytest

from tests.editors.vscode.agent import Model, Session, connect, turns
from tests.support.vscode import running_vscode


@pytest.fixture(scope="session")
def vscode():
    with running_vscode() as running:
        yield running


@pytest.fixture(scope="session")
def shared_window(vscode):
    return vscode.open("project")


@pytest.fixture
def window(shared_window, tmp_path):
    yield shared_window
    shared_window.page.screenshot(path=tmp_path / "window.png")  # For whoever looks into a failure.
    shared_window.tidy()


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def wire(vscode, model):
    with connect(vscode.home, model) as connected:
        yield connected


@pytest.fixture
def session(window, wire):
    """Eight turns, which the window follows."""
    created = Session.create(wire, turns(8))
    window.follow(created.id)
    return created
