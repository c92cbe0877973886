"""Fails each disk operation of each action in turn, then opens the session again.

A fault is one error, a disk that stays full, or the death of the process. After a death nothing more reaches the
disk, clean-up included. A power cut is a death that also loses whatever was written and not synced.
"""

import errno
import os
from itertools import count

import pytest

from sidecar.errors import Refusal
from sidecar.storage import files, secrets
from sidecar.storage.listing import row_of, stored_rows
from sidecar.storage.store import exists
from tests.storage.script import Script, assistant, contents, user

SECRET = "hunter2-hunter2"


@pytest.fixture(autouse=True)
def one_key(monkeypatch):
    """A redaction logs a random key, and these tests compare the outcomes of separate runs."""
    monkeypatch.setattr(secrets, "token_hex", lambda size: "00" * size)


class Death(BaseException):
    pass


class Disk:
    """Lets `countdown` operations through. A write that fails is cut short half-way."""

    def __init__(self, patch, fault, countdown):
        self.fault, self.countdown, self.has_failed = fault, countdown, False
        self.unsynced = {}
        for name in ("write", "sync", "rename", "truncate", "remove"):
            patch.setattr(files, name, self.wrap(name, getattr(files, name)))

    def wrap(self, name, real):
        def operation(*args):
            is_due, self.countdown = self.countdown == 0, self.countdown - 1
            if self.has_failed and self.fault in ("death", "power cut"):
                raise Death
            if name == "write":
                status = os.fstat(args[0])
                self.unsynced.setdefault(status.st_ino, status.st_size)
            if is_due or (self.has_failed and self.fault == "full" and name in ("write", "sync")):
                self.has_failed = True
                if name == "write":
                    real(args[0], args[1][: len(args[1]) // 2])
                code = errno.ENOSPC if self.fault == "full" else errno.EIO
                raise OSError(code, os.strerror(code)) if self.fault in ("error", "full") else Death()
            real(*args)
            if name == "sync":
                self.unsynced.pop(os.fstat(args[0]).st_ino, None)

        return operation

    def lose_power(self, home):
        for path in home.rglob("*"):
            if path.is_file() and path.stat().st_ino in self.unsynced:
                os.truncate(path, self.unsynced[path.stat().st_ino])


def prepared(home):
    script = Script.create(home).chat(2)
    script.append(user(f"the key is {SECRET}"))
    script.compact()
    script.chat(1).close()
    with script.folder.log.open("ab") as log:
        log.write(b"torn " + SECRET.encode())
    files.replace_file(script.folder.segment(1), SECRET.encode())
    return Script.open(home)


ACTIONS = {
    "create": lambda script: Script.create(script.folder.home, "new").close(),
    "append": lambda script: script.append(user("one"), assistant("two")),
    "compact": Script.compact,
    "rewind": lambda script: script.rewind(to_turn=2),
    "fork": lambda script: script.store.fork(
        script.session, "new", script.store.locate(script.session, to_turn=4), 9.0
    ),
    "redact": lambda script: script.redact(SECRET),
    "delete": lambda script: script.store.delete(),
}


def everything_stored(home):
    found = {}
    listed, unreadable = stored_rows(home, ())
    for session_id in ("s", "new"):
        if exists(home, session_id):
            script = Script.open(home, session_id)
            assert row_of(script.session) in listed
            assert not any("repaired" in warning for warning in script.warnings)
            found[session_id] = script.session, list(script.store.changes())
            script.close()
    assert (len(listed), unreadable) == (len(found), [])
    return found


def attempt(action, script, disk):
    """Whether the action was acknowledged, refused or never answered."""
    outcome = "unanswered"
    try:
        action(script)
        outcome = "acknowledged"
        script.tidy()
    except Refusal as refusal:
        assert outcome == "unanswered", "tidy never raises"
        assert refusal.data.reason == "storageFailed"
        assert isinstance(refusal.__cause__, OSError)
        outcome = "refused"
    except Death:
        pass
    if disk.fault == "power cut":
        disk.lose_power(script.folder.home)
    return outcome


@pytest.mark.parametrize("fault", ["error", "full", "death", "power cut"])
@pytest.mark.parametrize("name", ACTIONS)
def test_all_that_was_acknowledged_is_there_and_nothing_by_half(home, name, fault):
    prepared(home / "before").close()
    before = everything_stored(home / "before")
    ACTIONS[name](done := prepared(home / "after"))
    done.close()
    after = everything_stored(home / "after")
    assert before != after

    for countdown in count():
        script = prepared(place := home / str(countdown))
        with pytest.MonkeyPatch.context() as patch:
            disk = Disk(patch, fault, countdown)
            outcome = attempt(ACTIONS[name], script, disk)
        script.crash()
        stored = b"".join(contents(place).values())
        found = everything_stored(place)
        # A redaction cannot be taken back after its rename, so on a disk that stays broken it may land unacknowledged.
        is_open_ended = outcome == "unanswered" or (outcome, name, fault) == ("refused", "redact", "full")
        assert found in ([before, after] if is_open_ended else [after if outcome == "acknowledged" else before])
        if name == "redact" and found == after:
            assert SECRET.encode() not in stored
        if not disk.has_failed:
            break
    assert countdown >= 2


@pytest.mark.parametrize("fault", ["error", "full"])
@pytest.mark.parametrize("name", ACTIONS)
def test_a_refused_action_works_once_the_disk_does(home, name, fault):
    ACTIONS[name](done := prepared(home / "after"))
    done.close()
    after = everything_stored(home / "after")
    for countdown in count():
        script = prepared(place := home / str(countdown))
        with pytest.MonkeyPatch.context() as patch:
            disk = Disk(patch, fault, countdown)
            outcome = attempt(ACTIONS[name], script, disk)
        has_landed = name == "redact" and SECRET.encode() not in script.folder.log.read_bytes()
        if outcome == "refused" and not has_landed:
            ACTIONS[name](script)
        script.close()
        assert everything_stored(place) == after
        if not disk.has_failed:
            break


def test_a_line_that_could_not_be_taken_back_goes_before_the_next(home, monkeypatch):
    script = Script.create(home)

    def fail(*_):
        raise OSError(errno.EIO, "broken")

    with monkeypatch.context() as patch:
        patch.setattr(files, "sync", fail)
        patch.setattr(files, "truncate", fail)
        with pytest.raises(Refusal, match="broken"):
            script.append(user("refused"))
    script.append(user("kept"))
    script.crash()
    again = Script.open(home)
    assert (again.stored_ids(), again.message(1), again.warnings) == ([1], user("kept"), ())


@pytest.mark.parametrize("fault", ["error", "power cut"])
def test_a_crash_during_repair_loses_neither_the_sound_lines_nor_the_damaged(home, fault):
    for countdown in count():
        script = Script.create(place := home / str(countdown)).chat(2)
        script.close()
        script.folder.log.write_bytes(script.folder.log.read_bytes().replace(b"answer 2", b"garbled"))
        with pytest.MonkeyPatch.context() as patch:
            disk = Disk(patch, fault, countdown)
            attempt(lambda script: Script.open(script.folder.home).crash(), script, disk)
        assert Script.open(place).stored_ids() == [1, 3, 4]
        assert b"garbled" in b"".join(contents(script.folder.damaged).values())
        if not disk.has_failed:
            break
