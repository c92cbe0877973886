import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.history.state import Frame
from sidecar.storage import files, lines
from sidecar.storage.folder import SessionFolder
from sidecar.storage.store import Store, delete_unopened, exists
from tests.storage.script import EVERYTHING, Script, assistant, contents, refused, user
from tests.support.places import posix_only


def eventful(home):
    script = Script.create(home).chat(3)
    script.commit(ev.Framed(Frame(system=Raw(b'"be brief"'))))
    script.commit(*script.appended(user("line\r\nends \u2028 😀")), ev.Keyed("key", 7, 1))
    script.compact()
    script.chat(2).rewind(to_turn=2)
    script.chat(3).compact()
    script.tidy()
    script.append(user("tail"))
    return script


def remove(*names):
    return lambda folder: [files.remove(folder.path / name) for name in names]


def overwrite(old, new):
    def harm(folder):
        for path in (folder.mirror, *folder.checkpoints.iterdir()):
            path.write_bytes(path.read_bytes().replace(old, new))

    return harm


def drop_last_entry(folder):
    folder.mirror.write_bytes(b"".join(folder.mirror.read_bytes().splitlines(keepends=True)[:-1]))


def use_foreign_mirror(folder):
    other = Script.create(folder.home / "other").chat(1)
    other.close()
    shutil.copy(other.folder.mirror, folder.mirror)


@pytest.mark.parametrize("ending", [Script.close, Script.crash])
@pytest.mark.parametrize(
    "harm",
    [
        remove(),
        remove("chat_history.jsonl"),
        remove("checkpoints"),
        remove("chat_history.jsonl", "checkpoints", "row.json"),
        overwrite(b"answer", b"ANSWER"),
        overwrite(b'"turns":', b'"turns":9'),
        overwrite(b"{", b"\0"),
        overwrite(b"\xb5\x2f\xfd", b"\xb5\x2f\xfd\0"),
        drop_last_entry,
        use_foreign_mirror,
    ],
)
def test_the_log_alone_decides_what_is_reopened(home, ending, harm):
    script = eventful(home)
    ending(script)
    harm(script.folder)
    again = Script.open(home)
    assert (again.session, again.warnings) == (script.session, ())
    assert {revision: again.store.state_at(revision) for revision in script.states} == script.states
    again.close()
    assert again.folder.mirror.exists()
    assert any(again.folder.checkpoints.iterdir())


def test_the_log_is_as_documented(home):
    script = Script.create(home)
    script.append(user("hi"))
    header, _, line = script.folder.log.read_bytes().splitlines()
    assert json.loads(header)["version"] == 1
    event = {"type": "appended", "id": 1, "message": user("hi"), "tokens": 10, "turn": 1, "starts_turn": True}
    crc = f"{crc32(line[18:]):08x}"
    assert json.loads(line) == {"crc": crc, "revision": 2, "time": 101.0, "next": [2, 1, 1], "events": [event]}


def test_line_ends_inside_json_do_not_split_a_change(home):
    script = Script.create(home)
    script.commit(ev.Framed(Frame(tools=Raw(b"[\r\n1\n]"))))
    script.crash()
    assert json.loads(bytes(Script.open(home).session.frame.tools)) == [1]


def test_the_mirror_is_a_header_and_one_line_per_entry(home):
    script = Script.create(home).chat(2)
    script.close()
    _, *entries = map(json.loads, script.folder.mirror.read_bytes().splitlines())
    assert [entry["raw"]["content"] for entry in entries] == ["question 1", "answer 2", "question 3", "answer 4"]
    assert not any("items" in entry for entry in entries)


def test_a_commit_is_one_write_and_one_sync(home, monkeypatch):
    script, calls = Script.create(home), []
    for name in ("write", "sync", "rename", "truncate"):
        real = getattr(files, name)
        monkeypatch.setattr(files, name, lambda *args, name=name, real=real: calls.append(name) or real(*args))
    script.append(user("a"), assistant("b"))
    assert calls == ["write", "sync"]


@pytest.mark.parametrize("extra", [(), (ev.Rewritten("prune"),)])
def test_derived_files_cost_a_bounded_multiple_of_the_log(home, monkeypatch, extra):
    script, written, write = Script.create(home), [], files.write
    monkeypatch.setattr(files, "write", lambda descriptor, data: written.append(len(data)) or write(descriptor, data))
    for _ in range(400):
        script.commit(*script.appended(user("x" * 5000)), *extra)
        script.tidy()
    log = script.folder.log.stat().st_size
    assert sum(written) < (12 if extra else 4) * log
    assert script.folder.mirror.stat().st_size > log / 3


def test_resuming_reads_only_the_tail_of_the_log(home, monkeypatch):
    script = Script.create(home).chat(100)
    script.compact()
    script.close()
    checked, decode = [], lines.decode_head
    monkeypatch.setattr(lines, "decode_head", lambda data: checked.append(data) or decode(data))
    assert Script.open(home).session == script.session
    assert len(checked) < 3


@posix_only("file modes")
def test_files_are_private_whatever_the_umask(home):
    before = os.umask(0)
    try:
        script = eventful(home / "new")
        script.store.fork(script.session, "fork", None, 500.0)
    finally:
        os.umask(before)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in home.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_a_session_has_one_holder_and_any_thread_may_close_it(home):
    script = Script.create(home)
    with refused("sessionBusy"):
        Store.open(home, "s")
    with refused("sessionBusy"):
        delete_unopened(home, "s")
    with ThreadPoolExecutor() as pool:
        pool.submit(script.close).result()
    assert Script.open(home).session == script.session


def test_an_id_names_one_session(home):
    script = Script.create(home).chat(1)
    with refused("invalidParams", "taken"):
        Script.create(home)
    with refused("unknownSession"):
        Store.open(home, "other")
    with refused("invalidParams"):
        SessionFolder(home, "../s")
    assert [path.name for path in (home / "sessions").iterdir()] == ["s"]
    assert script.reopened().session == script.session


def test_ids_that_differ_in_case_never_share_a_folder(home, monkeypatch):
    Script.create(home, "abc").close()
    real = Path.stat
    # Stands in for a disk that ignores case: any spelling finds the folder, and a listing gives the stored one.
    monkeypatch.setattr(Path, "stat", lambda path, **how: real(Path(str(path).replace("ABC", "abc")), **how))
    monkeypatch.setattr(Path, "exists", lambda path: os.access(str(path).replace("ABC", "abc"), os.F_OK))
    assert (exists(home, "abc"), exists(home, "ABC")) == (True, False)
    with refused("invalidParams", "ignores case"):
        Script.create(home, "ABC")


def test_a_renamed_folder_is_not_taken_for_another_session(home):
    script = Script.create(home)
    script.close()
    script.folder.path.rename(home / "sessions" / "t")
    with refused("storageFailed", "holds the session 's'"):
        Store.open(home, "t")


def test_deleting_leaves_no_file_and_frees_the_id(home):
    script = eventful(home)
    script.store.delete()
    script.tidy()
    script.close()
    assert list((home / "sessions").iterdir()) == []
    assert Script.create(home).stored_ids() == []


def test_a_session_that_cannot_be_opened_can_be_deleted(home):
    script = Script.create(home)
    script.close()
    script.folder.log.write_text('{"version": 2}\n')
    delete_unopened(home, "s")
    assert contents(home) == {}


def test_strays_in_a_folder_do_not_block_its_id(home):
    files.replace_file(SessionFolder(home, "s").lock, b"")
    assert not exists(home, "s")
    assert Script.create(home).chat(1).reopened().live_ids() == [1, 2]


@pytest.mark.parametrize(
    "harm",
    [
        pytest.param(Path.unlink, marks=posix_only("to delete an open file")),
        lambda path: path.write_bytes(path.read_bytes()[:-5]),
    ],
)
def test_nothing_is_acknowledged_into_a_log_that_changed_under_us(home, harm):
    script = Script.create(home).chat(1)
    harm(script.folder.log)
    with refused("storageFailed", "changed while it was open"):
        script.append(user("lost?"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Short lines, long lines, lines without messages and one import of many."""
    script = Script.create(tmp_path_factory.mktemp("mixed")).chat(30, padding=700)
    script.append(*(assistant("x" * 1000) for _ in range(300)))
    for _ in range(100):
        script.commit(ev.Sent())
    script.compact()
    script.chat(5, padding=40_000).compact()
    return script.chat(30)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 450), st.integers(0, 40)), max_size=8))
def test_originals_are_exactly_those_asked_for_in_either_order(mixed, spans):
    ids = ranges.union((first, first + more) for first, more in spans)
    expected = [each for each in ranges.ids(ids) if each < mixed.session.next_item]
    assert mixed.stored_ids(ids) == expected
    assert mixed.stored_ids(ids, newest_first=True) == expected[::-1]


def test_an_original_comes_with_its_revision_and_time(mixed):
    event, revision, time = next(mixed.store.originals(((2, 2),)))
    assert (json.loads(bytes(event.message))["content"][:8], revision, time) == ("answer 2", 3, 102.0)


def test_paging_through_an_import_reads_its_line_once(mixed, monkeypatch):
    mixed.stored_ids(((100, 100),))
    monkeypatch.setattr(lines.Line, "raw_events", None)
    assert [mixed.stored_ids(((first, first + 1),)) for first in (61, 359)] == [[61, 62], [359, 360]]


def test_changes_go_on_from_any_revision(mixed):
    newest = mixed.session.revision
    for after in (0, 1, 61, newest - 1, newest, newest + 5):
        assert [change.revision for change in mixed.store.changes(after)] == list(range(after + 1, newest + 1))


def test_a_compaction_is_found_by_its_segment(mixed):
    found = [mixed.store.compaction(number) for number in range(4)]
    assert [each and (each[0].record.source_ids, each[1]) for each in found] == [
        None,
        (((1, 358),), 262.0),
        (((359, 368),), 273.0),
        None,
    ]


def test_reads_and_forks_beside_commits_see_whole_changes(home):
    script = Script.create(home)

    def read(number):
        session = script.session
        script.store.fork(session, f"fork{number}", None, 1.0)
        return session, script.stored_ids(EVERYTHING)

    with ThreadPoolExecutor(2) as pool:
        reads = []
        for number in range(20):
            reads.append(pool.submit(read, number))
            script.append(user("a"), assistant("b" * 20_000))
            script.tidy()
    for number, (session, ids) in enumerate(each.result() for each in reads):
        assert ids == list(range(1, len(ids) + 1))
        assert len(ids) % 2 == 0
        assert Script.open(home, f"fork{number}").stored_ids() == list(range(1, session.next_item))


def test_the_manual_names_every_event_with_its_fields():
    manual = (Path(__file__).parents[2] / "docs/storage.md").read_text(encoding="utf-8")
    for event in get_args(ev.Event):
        names = event.__struct_encode_fields__
        cells = [f"`{event.__struct_config__.tag}`", ", ".join(f"`{name}`" for name in names)]
        assert " | ".join(cells).strip() + " |" in manual
