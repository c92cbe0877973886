"""What a host sees when the disk is full, or files are damaged, missing or from the future."""

import re
import resource
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.host import TASK, Summarizer, prose, refused, text_of

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits and measures another process")


def thrice_compacted(daemon):
    chat = daemon.chat()
    chat.work(text="It names ZEBRA-7731.")
    for _ in range(3):
        chat.fill(80)
        chat.prepare()
    return chat


def view_of(chat):
    return chat.prepare(), chat.transcript(), chat.segments(), chat.found("ZEBRA-7731"), chat.status()


def limit_files(daemon, size):
    """A write past that size fails, as on a full disk."""
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"\0junk" * 50)], ids=["gone", "junk"])
def test_every_derived_file_is_rebuilt_from_the_log(daemon, harm):
    chat = thrice_compacted(daemon)
    chat.prepare()
    before, folder = view_of(chat), daemon.folder(chat)
    chat.call("session/close")
    segments = {path: path.read_bytes() for path in (folder / "compaction").iterdir()}
    for path in [path for path in folder.rglob("*") if path.is_file() and path.name != "updates.jsonl"]:
        harm(path)
    assert "warnings" not in chat.call("session/open")
    assert {path: path.read_bytes() for path in segments} == segments
    assert view_of(chat) == before
    chat.call("session/rewind", beforeItem=40)
    assert TASK in chat.sent()


def test_damage_in_the_log_is_reported_and_set_aside(daemon):
    chat = daemon.chat()
    for text in ("Before.", "The damaged one.", "After."):
        chat.work(text=text)
    chat.call("session/close")
    log = daemon.folder(chat) / "updates.jsonl"
    log.write_bytes(log.read_bytes().replace(b"The damaged one.", b"The d\0maged one."))
    warnings = chat.call("session/open")["warnings"]
    assert warnings == chat.warnings() != []
    assert any(b"The d\0maged one." in path.read_bytes() for path in (log.parent / "damaged").iterdir())
    assert all(text in chat.sent() for text in (TASK, "Before.", "After."))


def test_damage_is_reported_to_a_caller_that_never_opened_the_session(daemon):
    chat = daemon.chat()
    chat.call("session/close")
    with (daemon.folder(chat) / "updates.jsonl").open("ab") as log:
        log.write(b'{"crc":"0000')
    assert TASK in chat.sent()
    assert len(chat.warnings()) == 1


def test_a_newer_format_is_refused_listed_as_such_and_left_untouched(daemon):
    chat = daemon.chat()
    chat.call("session/close")
    log = daemon.folder(chat) / "updates.jsonl"
    log.write_bytes(newer := log.read_bytes().replace(b'{"version":1', b'{"version":99', 1))
    assert "99" in refused("storageFailed", chat.call, "session/open").message
    assert chat.id in [each["sessionId"] for each in chat.wire.call("session/list", {})["unreadable"]]
    assert log.read_bytes() == newer
    chat.call("session/delete")


def test_a_session_whose_folder_was_removed_can_be_created_again(daemon):
    chat = daemon.chat()
    shutil.rmtree(daemon.folder(chat))
    refused("storageFailed", chat.say, "Into the void.")
    assert chat.call("session/open", dialect="anthropic", model=chat.status()["model"])["created"]


@linux_only
def test_a_full_disk_refuses_changes_until_there_is_room_again(own_daemon):
    chat = own_daemon.chat(model := Summarizer(held=True))
    chat.fill(85)
    before = chat.transcript()
    limit_files(own_daemon, (own_daemon.folder(chat) / "updates.jsonl").stat().st_size + 10)
    refused("storageFailed", chat.say, "Message 30.")
    model.release()
    chat.hears("session/compaction", status="failed")
    refused("storageFailed", chat.compact, onFailure="degrade")
    assert chat.compactions()[-1]["status"] == "failed"
    assert (chat.transcript(), chat.status()["compactions"]) == (before, 0)

    limit_files(own_daemon, resource.RLIM_INFINITY)
    chat.say("Message 30.")
    chat.compact()
    own_daemon.restart()
    assert chat.seen_from(own_daemon.window()).transcript() == [*before, chat.build.user("Message 30.")]


def test_a_segment_that_cannot_be_written_is_reported_never_pointed_at_and_stops_nothing(daemon):
    chat = daemon.chat()
    chat.work(text="It names ZEBRA-7731.")
    in_the_way = daemon.folder(chat) / "compaction"
    in_the_way.write_text("A file where the folder belongs.")
    chat.fill(100)
    assert str(in_the_way) not in chat.sent()
    assert [status for status, _ in chat.course()] == ["failed", "in_progress", "completed"]
    assert "segment" in chat.compactions()[0]["reason"] and len(chat.warnings()) == 1
    assert chat.found("ZEBRA-7731") == [3]

    in_the_way.unlink()
    chat.fill(100)
    assert str(in_the_way / "INDEX.md") in chat.sent()
    assert [Path(each["path"]).is_file() for each in chat.segments()] == [True]


@linux_only
def test_resuming_reads_the_live_context_and_not_the_log(own_daemon):
    def bytes_read():
        return int(re.match(r"rchar: (\d+)", Path(f"/proc/{own_daemon.process.pid}/io").read_text())[1])

    chat = own_daemon.chat()
    for _ in range(40):
        chat.say("Go on.", info=[{"meta": prose(250_000)}])
    before = chat.prepare()
    chat.found("INC-42")
    chat.call("session/close")
    start = bytes_read()
    chat.call("session/open")
    assert text_of(chat.prepare()) == text_of(before)
    assert bytes_read() - start < (own_daemon.folder(chat) / "updates.jsonl").stat().st_size / 10
