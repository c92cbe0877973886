"""`config` and `doctor`, which need no daemon."""

import pytest

from sidecar.config import extras
from tests.cli.shell import Shell, compacted


def findings(shell, status=0, **env):
    return {each["check"]: (each["status"], each["detail"]) for each in shell.json("doctor", status=status, **env)}


def test_config_names_the_origin_of_each_setting(own_shell):
    own_shell.daemon.configure('keep_recent = 5\n[models."test-model"]\npin_percent = 11\n')
    chat, file = own_shell.daemon.chat(twoPass="off"), str(own_shell.home / "config.toml")

    def settings(*arguments):
        return {key: rest for key, *rest in own_shell.rows("config", *arguments, SIDECAR_COMPACTION_MODE="summary")}

    general, of_session = settings(), settings(chat.id)
    assert general["compaction_mode"] == ['"summary"', "environment variable SIDECAR_COMPACTION_MODE"]
    assert general["keep_recent"][0] == "5" and file in general["keep_recent"][1]
    assert general["pin_percent"][1] == general["two_pass"][1] == "default"
    assert of_session["two_pass"] == ['"off"', "session option"]
    assert float(of_session["pin_percent"][0]) == float(settings("--model", "test-model")["pin_percent"][0]) == 11


def test_a_mistake_in_the_configuration_fails_both(home):
    shell = Shell(home)
    assert "SIDECAR_PRUNING" in shell.failure("config", SIDECAR_PRUNING="often")
    assert "SIDECAR_PRUNING" in findings(shell, 1, SIDECAR_PRUNING="often")["configuration"][1]
    (home / "config.toml").write_text("keep_recnet = 5\n")
    assert "keep_recnet" in shell.run("config", status=1).stderr
    assert "keep_recnet" in findings(shell, 1)["configuration"][1]


def test_a_fresh_install_is_healthy_and_stays_untouched(tmp_path):
    found = findings(Shell(tmp_path / "new"), TIKTOKEN_CACHE_DIR=str(tmp_path))
    assert {check: status for check, (status, _) in found.items() if status != "ok"} == {"vocabulary": "warning"}
    assert "not running" in found["daemon"][1]
    assert list(tmp_path.iterdir()) == []


def test_a_missing_sdk_is_a_problem_only_if_it_is_the_summarizer(home, monkeypatch):
    monkeypatch.setattr(extras, "installed_version", lambda _: None)
    assert "pip install 'openai" in findings(Shell(home))["extra openai"][1]
    assert "pip install 'openai" in findings(Shell(home), 1, SIDECAR_SUMMARIZER="openai")["configuration"][1]


@pytest.mark.parametrize(("name", "mode", "remedy"), [("sessions", 0o755, "chmod 700"), ("config.toml", 0o666, "o-w")])
def test_loose_permissions_are_a_problem(home, name, mode, remedy):
    (home / "sessions").mkdir(0o700)
    (home / "config.toml").touch(0o600)
    (home / name).chmod(mode)
    assert remedy in findings(Shell(home), 1)["permissions"][1]


def test_a_home_that_is_a_file_is_a_problem(home):
    (home / "file").touch()
    assert "not a folder" in findings(Shell(home / "file"), 1)["permissions"][1]


def test_damage_is_found_and_left_as_it_is(own_shell):
    chats = _, flipped, torn, emptied = [own_shell.daemon.chat() for _ in range(4)]
    for chat in chats:
        compacted(chat)
        chat.call("session/close")
    for chat, data in (
        (flipped, own_shell.log(flipped).replace(b"Find the cause", b"Mind the cause", 1)),
        (torn, own_shell.log(torn) + b'{"half'),
        (emptied, b""),
    ):
        (own_shell.daemon.folder(chat) / "updates.jsonl").write_bytes(data)

    def files():
        return {path: path.stat().st_mtime_ns for path in (own_shell.home / "sessions").rglob("*")}

    before, found = files(), findings(own_shell, 1)
    assert [found.get(f"session {chat.id}", ["ok"])[0] for chat in chats] == ["ok", "problem", "warning", "problem"]
    assert found["sessions"] == ("ok", "1 of 4 read without a fault")
    assert f"process {own_shell.daemon.process.pid}," in found["daemon"][1]
    assert files() == before
