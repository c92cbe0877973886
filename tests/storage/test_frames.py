"""A frame that is logged by what changed in it, and the bound on checkpoints."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.history import events as ev
from sidecar.history import frames
from sidecar.history.state import Frame
from sidecar.storage.snapshots import FEWEST_CHECKPOINTS, MOST_CHECKPOINTS, Checkpoints
from tests.storage.script import Script, contents, raw

TOOLS = raw([{"name": "read", "description": "Reads a file. " * 100}])
TEXT = st.text('a😀"\\\n', max_size=8)


def reframe(script, system):
    script.commit(frames.event_for(script.session.frame, Frame(raw(system), TOOLS)))


def from_the_log(script):
    script.crash()
    script.folder.remove_all_but()
    return Script.open(script.folder.home)


@given(TEXT, TEXT)
def test_a_frame_comes_back_from_its_difference(before, after):
    old, new = Frame(raw(before), TOOLS), Frame(raw(after), TOOLS, system_tokens=3, tools_tokens=4)
    event = frames.event_for(old, new)
    assert isinstance(event, ev.Reframed)
    assert frames.after(old, event) == new


@pytest.mark.parametrize("steps", [["xxxx-1234-yyyy"], ["xxxx-0000-yyyy", "xxxx-1234-yyyy", "xxxx-9999-yyyy"]])
def test_a_text_is_redacted_even_if_no_line_holds_it_whole(home, steps):
    script = Script.create(home)
    for key in ("xxxx-5678-yyyy", *steps):
        reframe(script, f"The key is {key}.")
    assert b"xxxx-1234-yyyy" not in script.folder.log.read_bytes()
    script.redact("xxxx-1234-yyyy")
    again = from_the_log(script)
    systems = [bytes(again.store.state_at(2 + at).frame.system) for at in range(1 + len(steps))]
    expected = (f'"The key is {key}."'.replace("xxxx-1234-yyyy", "[redacted]") for key in ("xxxx-5678-yyyy", *steps))
    assert systems == [each.encode() for each in expected]
    assert not any(b"-1234" in data or b'"1234' in data for data in contents(script.folder.path).values())
    assert script.folder.log.read_bytes().count(bytes(TOOLS)) == 1


def test_a_difference_from_a_lost_frame_is_not_applied_to_another(home):
    script = Script.create(home)
    for system in ("It is 9:59.", "Now it is 10:00.", "Now it is 10:01."):
        reframe(script, system)
    script.folder.log.write_bytes(script.folder.log.read_bytes().replace(b"Now", b"???"))
    again = from_the_log(script)
    assert again.warnings and again.session.frame == Frame(raw("It is 9:59."), TOOLS)


@pytest.mark.parametrize(("padding", "most"), [(0, FEWEST_CHECKPOINTS), (9 << 20, MOST_CHECKPOINTS)])
def test_checkpoints_are_bounded_and_old_states_can_still_be_reached(home, padding, most):
    script = Script.create(home).chat(1, padding)
    script.compact(keep=0)
    for _ in range(30):
        script.chat(1).compact()
        script.tidy()
    kept = Checkpoints(script.folder.checkpoints).revisions()
    assert len(kept) == most and kept[-1] == script.session.revision
    assert kept[0] > kept[-1] - kept[-2]
    assert all(script.store.state_at(revision) == state for revision, state in list(script.states.items())[40::9])
    assert len(list(script.folder.checkpoints.iterdir())) == most
