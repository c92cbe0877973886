"""The log reader: opening a session whose log was changed, and reading it back.

The first byte picks a sound session, whether its mirror is in place, and whether the lines get their right checksums
back. The rest is the log. With new checksums a log may say anything, and only has to be opened or refused cleanly.
"""

from contextlib import suppress
from functools import cache
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from sidecar.engine.repair import repair_after_damage
from sidecar.errors import Refusal
from sidecar.history.events import Configured
from sidecar.storage import lines
from sidecar.storage.folder import SessionFolder
from sidecar.storage.store import Store
from tests.fuzz.mutation import mutate_lines
from tests.support.checkers import DIALECTS
from tests.support.core import Host, prose

SETTINGS = list(product(DIALECTS, (False, True), (False, True)))
WINDOW = 4000


class Sound(NamedTuple):
    log: bytes
    mirror: bytes


@cache
def sound(dialect):
    with TemporaryDirectory() as home:
        host = Host(dialect, WINDOW, home=Path(home), tail_percent=1)
        host.user("Fix INC-42.")
        host.round(prose(300), "ok", thinking="Hm.")
        host.pin("Keep the tests.")
        host.user("Go on.")
        host.reply(calls=["open"])
        host.prepare()
        host.compact()
        host.user("Never mind.")
        host.rewind(to_turn=3)
        host.drop(*host.round("late"))
        host.store.close(host.session)
        return Sound(host.store.folder.log.read_bytes(), host.store.folder.mirror.read_bytes())


def seeds():
    return [bytes([number]) + sound(dialect).log for number, (dialect, *_) in enumerate(SETTINGS)]


def settings_of(data):
    return SETTINGS[sum(data[:1]) % len(SETTINGS)]


def mutate(data, rng):
    return data[:1] + mutate_lines(data[1:], sound(settings_of(data)[0]).log.splitlines(keepends=True), rng)


def resealed(line):
    return lines.sealed(b"{" + line[lines.SEAL_SIZE :].rstrip()) if line.startswith(b'{"crc":') else line


def run(data):
    dialect, has_mirror, reseal = settings_of(data)
    log = b"".join(map(resealed, data[1:].splitlines(keepends=True))) if reseal else data[1:]
    with TemporaryDirectory() as home:
        folder = SessionFolder(Path(home), "s")
        folder.path.mkdir(parents=True)
        folder.log.write_bytes(log)
        if has_mirror:
            folder.mirror.write_bytes(sound(dialect).mirror)
        try:
            store, session, warnings = Store.open(folder.home, "s")
        except Refusal as refusal:
            assert refusal.data.reason == "storageFailed"
            assert folder.log.read_bytes() == log, "a refused log was changed"
            return
        try:
            check_set_aside(folder, log, warnings)
            if is_only_damaged(log, dialect):
                check_usable(store, session, warnings, sound(dialect).log)
            else:
                read_what_can_be_read(store, session)
        finally:
            store.close(session)


def is_only_damaged(log, dialect):
    """Whether every line with a right checksum is one that the product wrote for this session."""
    return {line.strip() for line in log.split(b"\n") if lines.is_sealed(line)} <= set(sound(dialect).log.split(b"\n"))


def check_set_aside(folder, log, warnings):
    """Past the header, no line that fails its checksum is skipped in silence or overwritten."""
    aside = b"".join(path.read_bytes() for path in folder.damaged.glob("*"))
    for line in islice(filter(bytes.strip, log.removeprefix(b"\xef\xbb\xbf").split(b"\n")), 1, None):
        assert lines.is_sealed(line) or (warnings and line in aside), "damage vanished"


def check_usable(store, session, warnings, sound_log):
    """Every item reads back as it was written, the next request is valid, and the log is sound from then on."""
    read = [original.event for original in store.originals(session.history.branch)]
    assert [each.id for each in read] == [n for first, last in session.history.branch for n in range(first, last + 1)]
    assert all(b'"id":%d,"message":%b' % (each.id, bytes(each.message)) in sound_log for each in read)
    host = Host(session.dialect, WINDOW)
    profile, host.store, host.session = host.session.profile, store, session
    if warnings:
        host.change(repair_after_damage)
    if any("give them again" in warning for warning in warnings):
        host.change(lambda draft: draft.emit(Configured(profile)))
    host.user("Again.")
    host.prepare()
    store.close(host.session)
    store.folder.remove_all_but()
    again, replayed, warnings = Store.open(store.folder.home, "s")
    again.close(replayed)
    assert not warnings and msgspec.json.encode(replayed) == msgspec.json.encode(host.session), "a replay differs"


def read_what_can_be_read(store, session):
    branch = session.history.branch
    for read in (
        lambda: list(store.originals(branch)),
        lambda: list(store.originals(branch, newest_first=True)),
        lambda: list(store.changes(session.revision // 2)),
        lambda: store.compaction(1),
        lambda: store.restore(store.locate(session, to_turn=2)),
        lambda: store.fork(session, "fork", None, 0.0),
    ):
        with suppress(Refusal):
            read()
