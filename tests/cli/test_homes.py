"""A daemon serves only its own home, which can be copied, moved and restored while it runs."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sidecar.process import system
from sidecar.process.address import ATTACH, DaemonError, dial, lock_path, record_path, run_folder, running
from sidecar.process.lifecycle import stop_daemon
from sidecar.version import VERSION
from tests.cli.test_connect import sidecar
from tests.rpc.rig import client, do, shared_daemon, until
from tests.support.host import WINDOW, Chat, Daemon, text_of
from tests.support.places import ON_WINDOWS, posix_only
from tests.support.wire import CONNECT, TIMEOUT, Refused, Wire

MODEL = {"name": "gpt-4o", "contextWindow": 8000, "maxOutputTokens": 1000}


@pytest.fixture(params=["short", "long " * 20 + "path"], ids=["socket in the home", "socket in /tmp"])
def homes(home, request):
    paths = home / request.param / "first", home / request.param / "second"
    yield paths
    for path in paths:
        stop_daemon(path)


def copy(source, target):
    if ON_WINDOWS:  # A held lock cannot be read there.
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("*.lock", "lock", "*.tmp"))
    else:
        subprocess.run(["cp", "-a", source, target], check=True)


def create(wire, name):
    wire.call("session/open", {"sessionId": name, "dialect": "openai-chat", "model": MODEL})


def escaped(path):
    return text_of(str(path))[1:-1]


def names(wire):
    return [row["sessionId"] for row in wire.call("session/list")["sessions"]]


def test_commands_aimed_at_a_copy_leave_the_original_alone(homes):
    original, copied = homes
    with Wire.spawn(original, CONNECT) as wire:
        create(wire, "work")
        copy(original, copied)
        assert (dial(copied), stop_daemon(copied)) == (None, None)
        assert sidecar(copied, "delete", "work", "--yes").returncode == 0
        assert not (copied / "sessions/work").exists()
        assert names(wire) == ["work"]
        assert (original / "sessions/work/updates.jsonl").exists()


@posix_only("for hard links")
def test_stop_in_a_copy_of_hard_links_leaves_the_originals_daemon_running(homes):
    original, copied = homes
    with Wire.spawn(original, CONNECT) as wire:
        subprocess.run(["cp", "-al", original, copied], check=True)
        try:
            stopped = sidecar(copied, "stop")
        finally:
            shutil.rmtree(copied)
        assert stopped.returncode == 1 and f"serves {original}, so it was left running" in stopped.stderr
        assert names(wire) == []


@posix_only("for hard links")
@pytest.mark.parametrize("names_its_home", [True, False], ids=["this release", "an older one"])
def test_stop_tells_a_moved_or_linked_home_from_a_copy(home, names_its_home):
    first, copied, link, moved = (home / name for name in ("first", "copied", "link", "moved"))
    run_folder(first).mkdir(parents=True)
    waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]

    def holder(folder):
        """Stands in for a daemon that started in `first`, and has not noticed any move."""
        with lock_path(folder).open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            process = subprocess.Popen(waiting, stdin=subprocess.PIPE, pass_fds=[lock.fileno()])
        record = {"pid": process.pid, "version": "0.1.0", "socket": str(run_folder(first) / "daemon.sock")}
        record_path(folder).write_text(json.dumps(record | ({"home": str(first)} if names_its_home else {})))
        return process

    fcntl = pytest.importorskip("fcntl")
    with holder(first) as daemon:
        subprocess.run(["cp", "-al", first, copied], check=True)
        with pytest.raises(DaemonError, match="left running"):
            stop_daemon(copied)
        link.symlink_to(first)
        assert stop_daemon(link).pid == daemon.pid
    with holder(first) as daemon:
        first.rename(moved)
        run_folder(first).mkdir(parents=True)
        lock_path(first).touch()
        assert stop_daemon(moved).pid == daemon.pid


def test_an_older_forwarder_that_follows_a_copied_record_is_refused(home):
    with shared_daemon(home / "first"), ExitStack() as stack:
        copy(home / "first", home / "second")
        address = running(home / "first").socket

        def attach(**environment):
            wire = stack.enter_context(Wire.over(system.connect(address), None))
            return wire.call(ATTACH, {"version": VERSION, "environment": environment})

        for name in ("second", str(home / "second")):
            with pytest.raises(Refused, match="This daemon serves"):
                attach(SIDECAR_HOME=name, PWD=str(home))


@posix_only("to move a folder that is in use")
def test_a_moved_home_gets_a_new_daemon_and_nothing_is_left_behind(homes):
    old, new = homes
    with Wire.spawn(old, CONNECT) as before:
        create(before, "work")
        until((old / "sessions/work/row.json").exists)
        old.rename(new)
        with Wire.spawn(new, CONNECT) as after:
            assert not after.call("session/open", {"sessionId": "work"})["created"]
        assert before.process.wait(TIMEOUT) == 1
        assert "its home was moved" in before.stderr()
    assert not old.exists()


@posix_only("to delete an open file")
def test_a_restored_backup_is_served_as_it_was(homes):
    home, backup = homes
    with Wire.spawn(home, CONNECT) as before:
        create(before, "kept")
        copy(home, backup)
        create(before, "later")
        shutil.rmtree(home)
        copy(backup, home)
        with Wire.spawn(home, CONNECT) as after:
            assert before.process.wait(TIMEOUT) == 1
            assert names(after) == ["kept"]


@pytest.mark.parametrize("lost", ["socket", "record"])
def test_a_daemon_in_use_puts_back_a_deleted_file(home, lost):
    with shared_daemon(home) as daemon, client(home) as earlier:
        (running(home).socket if lost == "socket" else record_path(home)).unlink()
        with Wire.spawn(home, CONNECT) as later:
            assert do(later, "state")["pid"] == do(earlier, "state")["pid"] == daemon.pid


@pytest.mark.parametrize("recall_tools", [True, False])
def test_requests_name_the_files_where_they_are_now(home, recall_tools):
    old, new = home / "old", home / ("new é place" if ON_WINDOWS else 'new "é" place')
    old.mkdir()
    with Daemon(old) as daemon:
        chat = daemon.chat(pruning="stable", recallTools=recall_tools)
        chat.fill(50)
        chat.compact()
        chat.work(WINDOW)
        before = chat.prepare()
        assert escaped(old) in text_of(before)
    old.rename(new)
    with Daemon(new) as daemon:
        chat = Chat(daemon.window(), chat.id)
        after = chat.prepare()
        assert after["rewrite"]["reason"] == "moved"
        assert text_of(after["messages"]) == text_of(before["messages"]).replace(escaped(old), escaped(new))
        chat.call("session/close")
        assert "rewrite" not in chat.prepare()
        chat.call("session/rewind", toRevision=before["revision"])
        assert escaped(old) not in chat.sent()
