import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.state import Frame, Profile
from sidecar.storage import files, replay
from sidecar.storage.listing import forks_of, row_of, stored_rows
from tests.storage.script import MODEL, Script, assistant, contents, raw, refused, user


def test_a_rewind_crosses_compactions_and_can_be_undone(home):
    script = Script.create(home).chat(2)
    early = script.session
    for _ in range(3):
        script.chat(3).compact()
    late = script.session
    script.rewind(to_turn=3)
    assert script.session.history == early.history
    script.commit(ev.Rewound(late.revision))
    assert script.session.history == late.history


def test_a_rewind_can_end_inside_an_import(home):
    script = Script.create(home)
    script.append(user("1"), assistant("2"), user("3"), assistant("4"))
    script.rewind(to_turn=2)
    script.append(user("5"))
    assert script.reopened().live_ids() == [1, 2, 5]


def test_turns_are_those_of_the_current_branch(home):
    script = Script.create(home).chat(4)
    script.rewind(to_turn=2)
    script.chat(1).append({"role": "system", "content": "new rules"}, leading=True, turn=0)
    script.chat(1)
    assert [script.store.locate(script.session, to_turn=turn).before_item for turn in (1, 2, 3)] == [1, 9, 12]
    with refused("invalidParams", "turns: 1-3"):
        script.store.locate(script.session, to_turn=4)
    with refused("invalidParams", "1-2, 9-13"):
        script.store.locate(script.session, before_item=5)
    with refused("invalidParams", "no revision 99"):
        script.store.state_at(99)


STEPS = st.tuples(st.sampled_from(["chat", "compact", "rewind", "edit", "revert", "tidy", "lose"]), st.integers(0, 99))


@settings(max_examples=40)
@given(st.lists(STEPS, min_size=8, max_size=25))
def test_every_revision_comes_back_whatever_snapshots_there_are(tmp_path_factory, steps):
    script = Script.create(tmp_path_factory.mktemp("branches")).chat(2)
    for step, number in steps:
        branch = list(ranges.ids(script.session.history.branch))
        if step == "compact":
            script.compact()
        elif step == "rewind" and branch:
            script.rewind(before_item=branch[number % len(branch)])
        elif step == "edit" and branch:
            script.edit(branch[number % len(branch)], user("edited"))
        elif step == "revert":
            revision = 1 + number % script.session.revision
            script.commit(ev.Rewound(revision))
            assert script.session.history == script.states[revision].history
        elif step == "tidy":
            script.tidy()
        elif step == "lose":
            for path in sorted(script.folder.checkpoints.glob("*"))[number % 2 :: 2]:
                path.unlink()
        else:
            script.append(user("q"), assistant("a"))
    script.crash()
    again = Script.open(script.folder.home)
    assert again.session == script.session
    assert {revision: again.store.state_at(revision) for revision in reversed(script.states)} == script.states
    again.close()


def test_a_rebuild_applies_each_event_once_however_many_rewinds_are_chained(home, monkeypatch):
    script = Script.create(home).chat(1)
    first = script.session.history
    monkeypatch.setattr(script.store, "restore", lambda _: first)
    script.append(user("draft"))
    for _ in range(2000):
        point = ev.Rewound(script.session.revision, script.session.next_item - 1)
        script.commit(point, *script.appended(user("edited"), turn=1))
    script.crash()
    script.folder.remove_all_but()
    applied, apply = [], replay.apply
    monkeypatch.setattr(replay, "apply", lambda *args: applied.append(1) or apply(*args))
    assert Script.open(home).session == script.session
    assert len(applied) == 4 + 2 * 2000


def test_a_fork_is_independent_and_outlives_its_origin(home):
    origin = Script.create(home).chat(5)
    origin.compact()
    origin.tidy()
    origin.store.fork(origin.session, "fork", None, 500.0)
    fork = Script.open(home, "fork")
    assert fork.session.history == origin.session.history
    assert (fork.session.forked_from, fork.session.created_at) == ("s", 500.0)
    origin.append(user("only in the origin"))
    fork.append(user("only in the fork"))
    assert origin.message(11) == user("only in the origin")
    origin.store.delete()
    assert [fork.message(1), fork.message(11)] == [user("question 1"), user("only in the fork")]
    fork.rewind(to_turn=2)
    assert fork.reopened().live_ids() == [1, 2]


def test_a_fork_from_the_past_has_the_present_settings_and_fresh_numbers(home):
    origin = Script.create(home).chat(2)
    origin.append(assistant("5"), user("6"))
    origin.append(user("a later secret"))
    origin.compact()
    origin.commit(ev.Configured(Profile(MODEL, title="new")), ev.Framed(Frame(system=raw("new"))))
    origin.store.fork(origin.session, "fork", origin.store.locate(origin.session, to_turn=3), 500.0)
    fork = Script.open(home, "fork")
    assert (fork.session.profile, fork.session.frame) == (origin.session.profile, origin.session.frame)
    assert (fork.session.revision, fork.session.next_segment) == (origin.session.revision + 1, 2)
    fork.append(user("8"))
    assert fork.live_ids() == [1, 2, 3, 4, 5, 8]
    assert fork.stored_ids(newest_first=True) == [8, 6, 5, 4, 3, 2, 1]
    assert b"secret" not in b"".join(contents(fork.folder.path).values())
    fork.crash()
    fork.folder.remove_all_but()
    rebuilt = Script.open(home, "fork")
    assert (rebuilt.session, rebuilt.warnings) == (fork.session, ())


def test_a_fork_does_not_take_an_id_that_is_in_use(home):
    origin = Script.create(home).chat(1)
    before = contents(home)
    with refused("invalidParams", "taken"):
        origin.store.fork(origin.session, "s", None, 500.0)
    assert contents(home) == before


def test_relatives_are_found_across_a_deleted_fork(home):
    origin = Script.create(home).chat(1)
    Script.create(home, "stranger", parent_id="s")
    origin.store.fork(origin.session, "child", None, 500.0)
    origin.store.fork(origin.session, "sibling", None, 500.0)
    child = Script.open(home, "child")
    child.store.fork(child.session, "grandchild", None, 600.0)
    child.store.delete()
    assert forks_of(home, "s") == ["grandchild", "sibling"]
    assert forks_of(home, "grandchild") == ["s", "sibling"]


@pytest.mark.parametrize("missing", [[], ["row.json"], ["row.json", "chat_history.jsonl", "checkpoints"]])
@pytest.mark.parametrize("ending", [Script.close, Script.crash, lambda script: None])
def test_listing_is_current_and_changes_nothing(home, ending, missing):
    script = Script.create(home, title="t", workspace="/w").chat(3)
    script.compact()
    script.chat(2)
    ending(script)
    for name in missing:
        files.remove(script.folder.path / name)
    with script.folder.log.open("ab") as log:
        log.write(b'{"crc":"half a li')
    before = contents(home)
    assert stored_rows(home, ()) == ([row_of(script.session)], [])
    assert stored_rows(home, {"s"}) == ([], [])
    assert contents(home) == before


def test_a_row_describes_the_current_branch(home):
    script = Script.create(home).chat(3)
    script.rewind(to_turn=3)
    row = row_of(script.session)
    assert (row.items, row.turns, row.usage.used, row.usage.size) == (4, 2, 40, 9000)


def test_one_unreadable_session_does_not_hide_the_others(home):
    for session_id in ("damaged", "good", "newer"):
        Script.create(home, session_id).chat(2).crash()
    (home / "sessions/newer/updates.jsonl").write_text('{"version":2}\n')
    log = home / "sessions/damaged/updates.jsonl"
    log.write_bytes(log.read_bytes().replace(b"question 3", b"QUESTION 3"))
    rows, (unreadable,) = stored_rows(home, ())
    assert {row.session_id: row.items for row in rows} == {"damaged": 3, "good": 4}
    assert (unreadable.session_id, "version 2" in unreadable.problem) == ("newer", True)
