"""Importing a log again, into the session that the last release made from it."""

import json
import subprocess
import sys

import pytest

from tests.cli.shell import Shell
from tests.importers import logs
from tests.importers.logs import claude_block, claude_user, codex, codex_message, lines, pi, text
from tests.support.host import Daemon
from tests.support.places import ROOT, SIDECAR, isolated_environment

RELEASE = "3e34324"
RULES = {"type": "attachment", "sessionId": "s", "rendered": [{"content": "<system-reminder>Tabs.</system-reminder>"}]}
SEALED = {"type": "compaction", "encrypted_content": "x"}
# A log, and the record that it gains.
LOGS = {
    "attachments": ([*logs.CLAUDE_LOG[:2], RULES, *logs.CLAUDE_LOG[2:], RULES], claude_user("More")),
    "rewind": (
        [
            claude_user("A", uuid="A", parentUuid=None),
            claude_block("r", text("Yes."), uuid="a", parentUuid="A"),
            claude_user("Taken back", uuid="B", parentUuid="a"),
            claude_user("C", uuid="C", parentUuid="a"),
        ],
        claude_user("More", uuid="D", parentUuid="C"),
    ),
    "codex": (
        [
            logs.CODEX_LOG[0],
            codex_message("developer", "Be brief."),
            *logs.CODEX_LOG[1:],
            codex("compacted", message="", replacement_history=[SEALED]),
            codex_message("user", "Next"),
        ],
        codex_message("user", "More"),
    ),
    "pi": ([logs.PI_HEADER, pi("system", "Be brief."), *logs.PI_LOG[1:]], pi("user", "More")),
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs a command of the release's own code on a home."""
    code = tmp_path_factory.mktemp("release")
    packages = ["sidecar", "protocol", "clients/python"]
    archive = subprocess.run(["git", "archive", RELEASE, *packages], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the checkout's history lacks the release {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=code, check=True)

    def run(home, *arguments):
        environment = isolated_environment(home, PYTHONPATH=f"{code}:{code}/protocol:{code}/clients/python")
        return subprocess.run(
            [sys.executable, "-m", "sidecar", *arguments], cwd=code, env=environment, capture_output=True
        )

    return run


@pytest.fixture(scope="module")
def upgraded(release, tmp_path_factory):
    """A shell of today, on a home in which the release has imported each log."""
    folder, home = tmp_path_factory.mktemp("logs"), tmp_path_factory.mktemp("upgraded")
    try:
        for name, (records, _) in LOGS.items():
            (path := folder / f"{name}.jsonl").write_text(lines(*records))
            done = release(home, "import", path, "--json")
            assert done.returncode == 0 and "agent" not in json.loads(done.stdout), done.stderr
    finally:
        release(home, "stop")
    with Daemon(home) as daemon:
        yield Shell(home, daemon)


@pytest.mark.parametrize("name", LOGS)
def test_it_adds_what_is_new_and_says_how_to_get_the_rest(upgraded, tmp_path, name):
    records, more = LOGS[name]
    (path := tmp_path / f"{name}.jsonl").write_text(lines(*records, more))
    first, again = (upgraded.json("import", path) for _ in range(2))
    assert (first["sessionId"], first["created"], again["added"]) == (name, False, 0)
    assert first["title"] and f"run `sidecar delete {name}` first" in first["warnings"][0]
    transcript = upgraded.out("export", name)
    assert transcript.count("More") == 1


def test_a_branch_that_the_release_took_in_costs_no_rewind(upgraded, tmp_path):
    (path := tmp_path / "rewind.jsonl").write_text(lines(*LOGS["rewind"][0]))
    assert upgraded.json("import", path)["added"] == 0
    assert "Taken back" in upgraded.out("export", "rewind")


def test_a_pin_outlasts_a_turn_that_is_taken_back(upgraded, tmp_path):
    records, path = LOGS["rewind"][0], tmp_path / "today.jsonl"
    path.write_text(lines(*records[:-1]))
    upgraded.json("import", path, "--session", "today")
    upgraded.out("pin", "today", "Never touch migrations/")
    path.write_text(lines(*records))
    upgraded.json("import", path, "--session", "today")
    assert "Taken back" not in upgraded.out("export", "today")
    assert [pin["text"] for pin in upgraded.json("status", "today")["pins"]] == ["Never touch migrations/"]


def test_the_releases_idle_daemon_gives_way(release, home):
    try:
        (home / "log.jsonl").write_text(lines(*logs.PI_LOG))
        assert release(home, "import", home / "log.jsonl").returncode == 0
        done = subprocess.run([SIDECAR, "status", "log"], env=isolated_environment(home), capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    finally:
        release(home, "stop")
