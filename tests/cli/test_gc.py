"""`sidecar gc`, and the sizes that `list` and `doctor` show."""

import os
import time

from tests.cli.shell import compacted
from tests.storage.script import contents


def idle_chat(shell, days):
    chat = shell.daemon.chat()
    compacted(chat, "port 8431")
    chat.request = chat.prepare()["messages"]
    chat.call("session/close")
    age(shell, chat, days)
    return chat


def age(shell, chat, days):
    moment = time.time() - days * 86_400
    os.utime(shell.daemon.folder(chat) / "updates.jsonl", (moment, moment))


def sizes(shell):
    return {row["sessionId"]: row["diskBytes"] for row in shell.json("list")}


def test_idle_sessions_lose_only_what_is_rebuilt(own_shell):
    idle, recent, is_open = idle_chat(own_shell, 8), idle_chat(own_shell, 6), idle_chat(own_shell, 8)
    is_open.call("session/open")
    folder, before, log = own_shell.daemon.folder(idle), sizes(own_shell), own_shell.log(idle)
    files = contents(folder)
    assert before[idle.id] == sum((folder / name).stat().st_size for name in files)
    assert "`sidecar gc` frees up to" in own_shell.out("doctor")
    (planned,) = own_shell.json("gc", "--dry-run")
    assert (planned["sessionId"], planned["removes"], contents(folder)) == (idle.id, "derived files", files)
    assert own_shell.json("gc") == [planned]
    assert sizes(own_shell)[idle.id] == before[idle.id] - planned["bytes"]
    assert sizes(own_shell)[recent.id] == before[recent.id]
    assert len(own_shell.json("search", "8431")) == 3
    assert set(contents(folder)) - {"lock"} == {"updates.jsonl", "row.json", "search.flat"}
    assert all(words in own_shell.run("gc").stderr for words in ("Nothing to remove", "--idle"))
    assert (idle.prepare()["messages"], own_shell.log(idle)) == (idle.request, log)
    assert contents(folder)["compaction/segment_001.md"] == files["compaction/segment_001.md"]


def test_sessions_are_deleted_only_when_asked_and_confirmed(own_shell):
    old, recent, is_open = idle_chat(own_shell, 100), idle_chat(own_shell, 80), idle_chat(own_shell, 100)
    is_open.call("session/open")
    imported = own_shell.daemon.chat(task=None)
    imported.say("Written long ago, and stored today.", info=[{"time": 1e9}])
    imported.call("session/close")
    own_shell.run("gc")
    assert [row[::2] for row in own_shell.rows("gc", "--delete-older-than", "90d", "--dry-run")] == [
        [old.id, "session"]
    ]
    own_shell.run("gc", "--delete-older-than", "90d", input="n\n", status=1)
    assert len(sizes(own_shell)) == 4
    own_shell.run("gc", "--delete-older-than", "90d", input="y\n")
    assert set(sizes(own_shell)) == {recent.id, is_open.id, imported.id}


def test_a_damaged_session_keeps_the_mirror_that_its_repair_uses(own_shell):
    chat = idle_chat(own_shell, 8)
    folder = own_shell.daemon.folder(chat)
    (folder / "updates.jsonl").write_bytes(own_shell.log(chat).replace(b'"created"', b"?"))
    age(own_shell, chat, 8)
    before = contents(folder)
    assert "is left as it is" in own_shell.run("gc", status=1).stderr
    assert contents(folder) == before
