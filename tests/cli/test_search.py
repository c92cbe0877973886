"""`sidecar search` across sessions."""

import shutil
from datetime import datetime

import pytest

from sidecar.storage.folder import SessionFolder
from tests.cli.shell import Shell
from tests.support.host import Daemon, files_holding, prose

MARCH, MAY = (datetime(2025, month, 10, 9, 30).timestamp() for month in (3, 5))


def places(shell, *arguments):
    return [(row[0], int(row[1])) for row in shell.rows("search", *arguments)]


def test_hits_are_ranked_across_sessions_and_filtered(own_shell, tmp_path):
    old, new, noise = (own_shell.daemon.chat(task=None) for _ in range(3))
    old.call("session/open", workspace=str(tmp_path), title="Queues")
    old.say("We decided to drop Redis for the queue.", info=[{"time": MARCH}])
    new.say("Is the queue slow?", info=[{"time": MAY}])
    output = new.work(text="redis: connection refused")
    for number in range(8):
        noise.say(f"Something else, number {number}.")
    decision, question, log = (old.id, 1), (new.id, 1), (new.id, output)
    query = "deciding on redis queues"
    assert places(own_shell, query) == [decision, question, log]
    assert own_shell.rows("search", query, "-n", 1) == [
        [old.id, "1", "user", "2025-03-10 09:30", "We decided to drop Redis for the queue."]
    ]
    assert places(own_shell, query, "--workspace", tmp_path / "below" / "..") == [decision]
    assert places(own_shell, query, "--kind", "tool_result") == [log]
    assert places(own_shell, query, "--since", "2025-04-01", "--until", "2d") == [question]
    assert places(own_shell, query, "--since", "1h") == [log]
    best = own_shell.json("search", query, "--ranked")[0]
    assert (best["sessionId"], best["time"], best["title"], best["workspace"]) == (
        old.id,
        MARCH,
        "Queues",
        str(tmp_path),
    )
    assert [hit["sessionId"] for hit in own_shell.json("search", "redis", "-n", 1)] == [new.id, old.id]
    assert [hit["sessionId"] for hit in own_shell.json("search", "redis", "--kind", "user")] == [old.id]


def test_the_words_of_a_refusal_are_the_users(shell):
    chat = shell.daemon.chat()
    call = chat.build.reply(calls=[("c", "edit", {"path": "a.py"})])
    refusal = chat.build.result("c", "The user rejected this edit. The user said: Separate the hooks.")
    item = chat.append(*call, refusal)["itemIds"][-1]
    (row,) = shell.rows("search", "hooks", chat.id, "--kind", "user")
    assert (row[1], row[2], row[4]) == (str(item), "user", "Separate the hooks.")
    assert shell.rows("search", "rejected", chat.id, "--kind", "user") == []
    assert [hit["kind"] for hit in shell.json("search", "hooks", chat.id)] == ["tool_result"]
    assert [hit["kind"] for hit in shell.json("search", "hooks", chat.id, "--kind", "user")] == ["user"]


def test_a_mistyped_session_gets_a_suggestion(shell):
    name = shell.daemon.chat().id
    assert f"Did you mean '{name}'?" in shell.failure("search", "needle", f"{name}x")


def test_a_fork_repeats_no_hit_and_a_rewind_hides_one(own_shell):
    chat = own_shell.daemon.chat(task="A needle.")
    fork = chat.fork()
    later = fork.say("Another needle.")
    assert sorted(item for _, item in places(own_shell, "needle")) == [1, later]
    assert len(own_shell.json("search", "needle")) == 3
    fork.call("session/rewind", beforeItem=later)
    assert [item for _, item in places(own_shell, "needle")] == [1]


def test_a_redaction_and_a_deletion_leave_nothing_in_any_file(own_shell):
    redacted, deleted = own_shell.daemon.chat(task="Use hunter2xq."), own_shell.daemon.chat(task="Use zebra7kw.")
    assert len(places(own_shell, "hunter2xq zebra7kw")) == 2
    for secret in ("hunter2xq", "zebra7kw"):
        assert "search.flat" in [path.name for path in files_holding(own_shell.home, secret)]
    redacted.call("session/redact", text="hunter2xq")
    deleted.call("session/delete")
    for _ in ("at once", "after a search"):
        assert files_holding(own_shell.home, "hunter2xq") == files_holding(own_shell.home, "zebra7kw") == []
        assert places(own_shell, "hunter2xq zebra7kw") == []
    assert places(own_shell, "use") == [(redacted.id, 1)]


@pytest.mark.parametrize("harm", ["none", "missing", "damaged", "older log"])
def test_a_copied_home_is_searched_and_listed_by_its_logs(own_shell, tmp_path_factory, harm):
    chat = own_shell.daemon.chat(task=f"A needle. {prose(100)}")
    older = own_shell.log(chat)
    chat.say("Another needle.")
    chat.call("session/close")
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(own_shell.home / "sessions", copy / "sessions", copy_function=shutil.copy)
    chat.call("session/delete")
    folder = SessionFolder(copy, chat.id)
    sound = folder.flat_index.read_bytes()
    for path in (folder.flat_index, folder.row):
        if harm == "missing":
            path.unlink()
        elif harm == "damaged":
            path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    if harm == "older log":
        folder.log.write_bytes(older)
        folder.mirror.unlink()
    items = [1] if harm == "older log" else [1, 2]
    with Daemon(copy):
        assert Shell(copy).json("list")[0]["items"] == len(items)
        assert sorted(item for _, item in places(Shell(copy), "needle")) == items
    assert (folder.flat_index.read_bytes() == sound) == (harm != "older log")
