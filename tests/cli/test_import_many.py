"""`sidecar import` with several files, a folder, or nothing at all."""

import json
import lzma
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.importers import logs
from tests.importers.logs import assistant, lines, user
from tests.support.host import Chat, model_of


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(*records))
    return path


def started_in(folder, records):
    return json.loads(json.dumps(records).replace('"/project"', json.dumps(str(folder))))


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my app").mkdir()
    monkeypatch.chdir(folder)
    return folder


LAYOUTS = [
    ("claude", "CLAUDE_CONFIG_DIR", ".claude", "projects/-my-app/{}.jsonl", logs.CLAUDE_LOG),
    ("codex", "CODEX_HOME", ".codex", "sessions/2026/01/01/rollout-{}.jsonl", logs.CODEX_LOG),
    ("gemini", "GEMINI_CLI_HOME", "", ".gemini/tmp/{0}/chats/session-{0}.jsonl", logs.GEMINI_LOG),
    ("opencode", "XDG_DATA_HOME", ".local/share", "opencode/opencode.db", logs.OPENCODE_LOG),
    ("pi", "PI_CODING_AGENT_DIR", ".pi/agent", "sessions/--my-app--/{}.jsonl", logs.PI_LOG),
    ("qwen", "QWEN_HOME", ".qwen", "projects/-my-app/chats/{}.jsonl", logs.QWEN_LOG),
]


@pytest.mark.parametrize("is_moved", [False, True])
def test_with_no_file_it_finds_the_logs_of_this_workspace(own_shell, tmp_path, project, is_moved):
    env = {"HOME": str(tmp_path / "user")}
    for agent, variable, usual, layout, records in LAYOUTS:
        root = tmp_path / agent if is_moved else tmp_path / "user" / usual
        env |= {variable: str(root)} if is_moved else {}
        for name, folder in ((agent, project), ("elsewhere", f"{project}-2")):
            path, (first, *rest) = root / layout.format(name), started_in(folder, records)
            if agent == "opencode":
                logs.write_opencode_database(path, {"info": first["info"] | {"id": name}}, *rest)
            else:
                write(path, first, *rest)
            if agent == "gemini":
                (path.parent.parent / ".project_root").write_text(str(folder))
    first, again = (own_shell.json("import", **env) for _ in range(2))
    assert [(each["agent"], each["workspace"], each["title"], each["created"]) for each in first] == [
        (agent, str(project), "Répare le café ☕ 😀", True) for agent, *_ in LAYOUTS
    ]
    assert [(each["sessionId"], each["added"]) for each in again] == [(each["sessionId"], 0) for each in first]
    assert len(own_shell.json("import", "--workspace", tmp_path, "--dry-run", **env)) == 2 * len(LAYOUTS)
    assert len(own_shell.json("list")) == len(LAYOUTS)


def test_finding_logs_passes_over_only_the_one_that_went_through_the_proxy(own_shell, tmp_path, project):
    def log(name, *turns):
        """Each turn is a prompt and its minute. It is answered a minute later."""
        records = [
            record | {"timestamp": datetime.fromtimestamp(now + 60 * (minute + later), UTC).isoformat()}
            for prompt, minute in turns
            for later, record in enumerate([logs.claude_user(prompt), logs.claude_block(prompt, logs.text("Done."))])
        ]
        return write(tmp_path / f"claude/projects/app/{name}.jsonl", *started_in(project, records))

    now, chat = time.time(), Chat(own_shell.daemon.window(), "proxied")
    about = {"agent": "claude", "workspace": str(project), "options": {"passthrough": True}}
    chat.call("session/open", dialect="anthropic", model=model_of(64_000), **about)
    chat.call("context/prepare", messages=[user("Fix it")])
    same = log("same", ("Fix it", 0))
    log("earlier", ("Fix it", -60))
    log("other", ("Explain it", 0))
    log("went-on", ("Fix it", 0), ("And the tests", 60))
    for _ in range(2):  # An imported session is not taken for the proxy's.
        found = own_shell.json("import", HOME=str(tmp_path), CLAUDE_CONFIG_DIR=str(tmp_path / "claude"))
        assert [each["sessionId"] for each in found] == ["earlier", "other", "went-on"]
    assert own_shell.json("import", same)["created"]


def test_a_database_of_another_program_is_refused(shell, project):
    with closing(sqlite3.connect("other.db")) as database:
        database.execute("CREATE TABLE notes (text)")
    assert "cannot be read as opencode's" in shell.failure("import", "other.db")


def test_finding_nothing_is_no_failure(shell, tmp_path, project):
    result = shell.run("import", "--json", HOME=str(tmp_path))
    assert (json.loads(result.stdout), "No logs were found" in result.stderr) == ([], True)


def test_a_bad_file_holds_up_no_other_and_a_folder_may_hold_other_files(own_shell, project):
    write(project / "logs/a/broken.jsonl", user("Go"), {"role": "robot", "content": "x"})
    write(project / "logs/a/chat.jsonl", user("First"), assistant("One"))
    write(project / "logs/b/chat.jsonl", user("Second"), assistant("Two"))
    (project / "logs/c.jsonl.xz").write_bytes(lzma.compress(lines(*logs.PI_LOG).encode()))
    write(project / "logs/index.json", {"version": 1})
    write(project / "logs/ids.json", [1, 2])
    write(project / "logs/empty.jsonl")
    result = own_shell.run("import", "logs", "missing.jsonl", status=1)
    assert result.stdout.splitlines() == [
        "Imported 2 messages into the new session chat. First",
        "Imported 2 messages into the new session chat-2. Second",
        "Imported 4 messages into the new session c. Répare le café ☕ 😀",
        "8 logs: 2 failed, 3 new, 3 without a conversation.",
    ]
    assert [line.split(": ")[1] for line in result.stderr.splitlines()] == ["logs/a/broken.jsonl", "missing.jsonl"]
    assert own_shell.out("import", "logs/b", "logs/a/chat.jsonl") == "2 logs: 2 unchanged.\n"


@pytest.mark.parametrize("flags", [("--session", "one"), ("--follow",), ("--workspace", ".")])
def test_flags_for_one_file_are_refused_with_many(shell, project, flags):
    assert flags[0] in shell.run("import", ".", *flags, status=2).stderr


def test_the_logs_own_title_replaces_the_prompt_but_not_the_users(own_shell, project):
    def title(*more):
        return own_shell.json("import", write(project / "log.jsonl", *logs.CLAUDE_LOG, *more))["title"]

    named = {"type": "ai-title", "aiTitle": "Mend the café", "sessionId": "s"}
    assert [title(), title(named)] == ["Répare le café ☕ 😀", "Mend the café"]
    Chat(own_shell.daemon.window(), "log").call("session/rename", title="Mine")
    assert title(named) == "Mine"
