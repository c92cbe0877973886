from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.storage import files, loading
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import SEAL_SIZE, sealed
from sidecar.storage.listing import stored_rows
from sidecar.storage.store import Store
from tests.storage.script import Script, assistant, contents, raw, refused, user


def change_log(script, edit, *, mirror=True):
    """Line N of the log, counted from 0, holds revision N."""
    script.close()
    script.folder.log.write_bytes(edit(script.folder.log.read_bytes()))
    if not mirror:
        script.folder.remove_all_but()


def on_line(number, edit):
    def change(data):
        lines = data.splitlines(keepends=True)
        lines[number] = edit(lines[number])
        return b"".join(lines)

    return change


def garble(line):
    return line[:30] + b"\xff\0" + line[32:]


def resealed(old, new):
    return lambda line: sealed(b"{" + line[SEAL_SIZE:].rstrip().replace(old, new))


def set_aside(script):
    return b"".join(contents(script.folder.damaged).values())


def check_usable(script):
    """It takes new messages, and from now on it opens without complaint, from the log alone too."""
    script.append(user("next"))
    script.close()
    script.folder.remove_all_but()
    again = Script.open(script.folder.home, script.session.id)
    assert (again.session, again.warnings) == (script.session, ())
    assert again.stored_ids(script.session.history.branch) == list(ranges.ids(script.session.history.branch))
    again.close()


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n\n"),
        lambda data: data.rstrip(),
        lambda data: BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n").rstrip(),
    ],
)
def test_a_log_that_an_editor_saved_opens_whole(home, resave):
    script = Script.create(home).chat(20, padding=900)
    change_log(script, resave)
    again = Script.open(home).reopened()
    assert (again.session, again.folder.damaged.exists()) == (script.session, False)
    again.store.fork(again.session, "fork", None, 500.0)
    check_usable(again)
    check_usable(Script.open(home, "fork"))


def test_a_torn_line_is_cut_off_and_kept(home):
    script, torn = Script.create(home).chat(2), b'{"crc":"0badc0de","revision":6,"ti' + b"x" * 20_000
    change_log(script, lambda data: data + torn)
    again = Script.open(home)
    assert (again.session, set_aside(again)) == (script.session, torn)
    assert "unfinished" in again.warnings[0]
    check_usable(again)


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize(
    ("edit", "surviving"),
    [
        (on_line(4, garble), [1, 2, 4, 5, 6]),
        (on_line(4, lambda line: line.replace(b"question", b"qwestion")), [1, 2, 4, 5, 6]),
        (on_line(4, lambda line: b""), [1, 2, 4, 5, 6]),
        (on_line(4, lambda line: line.rstrip()), [1, 2, 5, 6]),
        (on_line(4, lambda line: line * 2), [1, 2, 3, 4, 5, 6]),
        (on_line(4, lambda line: b"[" * 100_000 + b"\n" + line), [1, 2, 3, 4, 5, 6]),
        (on_line(7, garble), [1, 2, 3, 4, 5]),
        (on_line(0, lambda line: b"?\n"), [1, 2, 3, 4, 5, 6]),
        (on_line(0, lambda line: b""), [1, 2, 3, 4, 5, 6]),
        (on_line(1, lambda line: line.replace(b"100.0", b"100.5")), [1, 2, 3, 4, 5, 6]),
    ],
)
def test_damage_is_reported_and_set_aside_and_the_rest_is_kept(home, edit, surviving, mirror):
    script = Script.create(home).chat(3)
    sound = script.folder.log.read_bytes().splitlines()
    change_log(script, edit, mirror=mirror)
    unreadable = [line for line in script.folder.log.read_bytes().splitlines() if line not in sound]
    again = Script.open(home)
    assert "damaged" in again.warnings[0]
    assert all(line in set_aside(again) for line in unreadable)
    assert again.live_ids() == again.stored_ids() == surviving
    assert again.session.next_item > 6
    assert again.session.transcript_revision > script.session.revision
    check_usable(again)


@pytest.mark.parametrize("cut", [lambda data: data[:-10], on_line(5, lambda line: b""), lambda data: b""])
def test_the_mirror_shows_that_acknowledged_lines_are_gone(home, cut):
    script = Script.create(home).chat(2)
    change_log(script, cut)
    again = Script.open(home)
    assert "5." in again.warnings[0]
    assert (again.session.next_item, again.session.revision) == (5, 6)
    check_usable(again)


def test_a_lost_first_line_is_made_again_from_the_mirror(home):
    script = Script.create(home, title="t").chat(1)
    change_log(script, on_line(1, garble))
    again = Script.open(home)
    assert again.session.profile == script.session.profile and "give them again" not in again.warnings[0]


@pytest.mark.parametrize("window", [2, 77_777])
def test_a_model_read_from_a_damaged_line_is_called_doubtful_and_has_a_budget(home, window):
    script = Script.create(home).chat(1)
    sound = b'"contextWindow":%d' % script.session.profile.model.context_window
    change_log(script, on_line(1, lambda line: line.replace(sound, b'"contextWindow":%d' % window)), mirror=False)
    again = Script.open(home)
    assert "come from a damaged line, so give them again" in again.warnings[0]
    assert again.live_ids() == [1, 2] and 0 < again.session.budget <= window


def test_a_sealed_item_id_past_the_protocols_range_is_refused(home):
    script = Script.create(home).chat(1)
    change_log(script, on_line(2, resealed(b'"id":1,', b'"id":%d,' % 10**30)), mirror=False)
    with refused("storageFailed", "cannot read"):
        Store.open(home, "s")


def test_with_nothing_to_go_on_the_log_is_left_alone(home):
    script = Script.create(home).chat(1)
    change_log(script, on_line(1, garble), mirror=False)
    before = contents(home)
    with refused("storageFailed", "dialect and model"):
        Store.open(home, "s")
    assert contents(home) == before


def test_indexes_are_not_trusted_after_a_loss(home):
    script = Script.create(home).chat(3)
    script.commit(ev.Inserted(ev.OwnMessage(-1, raw(user("reminder")), 1), "reminder", 5))
    script.compact(keep=1)
    change_log(script, on_line(2, garble))
    again = Script.open(home)
    assert again.live_ids() == [6]
    assert again.session.history.summaries == script.session.history.summaries


def test_what_a_lost_compaction_took_comes_back(home):
    script = Script.create(home).chat(2)
    script.compact()
    script.chat(1).compact()
    change_log(script, on_line(6, garble))
    again = Script.open(home)
    assert (again.live_ids(), again.session.next_segment) == ([1, 2, 5, 6], 3)


def test_a_rewind_to_a_lost_line_ends_just_before_it(home):
    script = Script.create(home).chat(3)
    script.rewind(to_turn=2)
    change_log(script, on_line(4, garble))
    assert Script.open(home).live_ids() == [1, 2]


def test_a_fork_that_lost_its_own_first_line_keeps_its_id(home):
    origin = Script.create(home).chat(1)
    origin.store.fork(origin.session, "fork", None, 500.0)
    change_log(Script.open(home, "fork").chat(1), on_line(4, garble))
    again = Script.open(home, "fork")
    assert (again.session.id, again.session.forked_from, again.live_ids()) == ("fork", "s", [1, 2, 3, 4])


@pytest.mark.parametrize("newest_first", [False, True])
def test_damage_behind_the_mirror_is_reported_by_the_read_that_reaches_it(home, monkeypatch, newest_first):
    monkeypatch.setattr(loading, "_CHECKED_WHOLE", 0)
    script = Script.create(home).chat(40, padding=900)
    change_log(script, on_line(21, garble))
    again = Script.open(home)
    assert (again.warnings, again.stored_ids(((70, 71),))) == ((), [70, 71])
    with refused("storageFailed", "damaged at byte"):
        again.stored_ids(((20, 20),), newest_first=newest_first)
    assert len(again.store.warnings) == 1
    assert sorted(again.stored_ids(newest_first=newest_first)) == [*range(1, 20), *range(21, 81)]
    with refused("storageFailed", "open it again"):
        again.store.state_at(30)
    repaired = again.reopened()
    assert "lost: 21." in repaired.warnings[0]
    check_usable(repaired)


@pytest.mark.parametrize(
    "edit",
    [
        on_line(0, lambda line: b'{"version":2,"more":true}\n'),
        on_line(3, resealed(b'"appended"', b'"teleported"')),
        lambda data: on_line(2, garble)(on_line(4, resealed(b'"appended"', b'"teleported"'))(data)),
    ],
)
def test_a_log_from_a_newer_release_is_refused_and_untouched(home, edit):
    script = Script.create(home).chat(2)
    change_log(script, lambda data: edit(data) + b"torn")
    before = contents(home)
    for _ in range(2):
        with refused("storageFailed", "Upgrade"):
            Store.open(home, "s")
    assert contents(home) == before


def test_unknown_fields_are_accepted(home):
    script = Script.create(home).chat(1)
    change_log(script, on_line(2, resealed(b'"t', b'"new":[1],"t')), mirror=False)
    assert Script.open(home).session == script.session


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    script = Script.create(tmp_path_factory.mktemp("sample")).chat(2)
    script.append(user("a"), assistant("b"))
    script.compact()
    script.edit(6, assistant("c"))
    script.close()
    return script.folder


SPLICES = st.lists(
    st.tuples(
        st.integers(0, 2500),
        st.integers(0, 3) | st.integers(0, 400),
        st.binary(max_size=3) | st.sampled_from([b"\n", b"-", b"0", b"9" * 25, b'"', b"null"]),
    ),
    min_size=1,
    max_size=3,
)


@settings(max_examples=200)
@given(SPLICES, st.booleans(), st.booleans())
def test_any_bytes_open_to_a_usable_session_or_are_refused(tmp_path_factory, sample, splices, reseal, mirror):
    data = sample.log.read_bytes()
    for start, size, new in splices:
        data = data[: start % len(data)] + new + data[start % len(data) + size :]
    if reseal:
        header, *rest = data.split(b"\n")
        data = header + b"\n" + b"".join(sealed(b"{" + line[SEAL_SIZE:]) for line in rest if line)
    folder = SessionFolder(tmp_path_factory.mktemp("fuzz"), "s")
    files.replace_file(folder.log, data)
    if mirror:
        files.replace_file(folder.mirror, sample.mirror.read_bytes())
    stored_rows(folder.home, ())
    try:
        script = Script.open(folder.home)
    except Refusal:
        assert folder.log.read_bytes() == data
        return
    if reseal:  # The lines may then say anything, so no more than a clean answer is owed.
        script.close()
    else:
        check_usable(script)
