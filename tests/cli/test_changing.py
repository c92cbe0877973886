"""`compact`, `pin`, `unpin`, `rewind`, `fork`, `redact` and `delete`."""

import shlex

import pytest

from tests.support.host import SUMMARY, Chat, Summarizer, files_holding, text_of

SECRET = "sk-tést-4f9a"


def test_compact_passes_its_instructions_to_the_editors_model(shell):
    summarizer = Summarizer()
    chat = shell.daemon.chat(summarizer)
    assert "Nothing was compacted" in shell.out("compact", chat.id)
    chat.fill(40)
    assert shell.out("compact", chat.id, "-i", "Keep the paths.").startswith("Compacted items 2-")
    assert "Keep the paths." in text_of(summarizer.call(1))
    assert SUMMARY in chat.sent()


def test_a_failed_compaction_is_a_failure(shell):
    chat = shell.daemon.chat(Summarizer(""))
    chat.fill(40)
    assert shell.run("compact", chat.id, "--on-failure", "fail", status=1).stdout == ""
    assert shell.json("compact", chat.id, "--on-failure", "degrade")["strategy"] == "extractive"


@pytest.mark.parametrize("target", [["Never push."], ["--item", 1]])
def test_a_pin_comes_and_goes(shell, target):
    chat = shell.daemon.chat(task="Never push.")
    assert shell.json("pin", chat.id, *target) == {"revision": 3}
    assert [pin["text"] for pin in chat.status()["pins"]] == ["Never push."]
    shell.run("unpin", chat.id, *target)
    assert chat.status()["pins"] == []
    assert "not pinned" in shell.failure("unpin", chat.id, *target)


@pytest.mark.parametrize("point", ["--to-turn", "--before-item", "--to-revision"])
def test_rewind_says_how_to_undo_it(shell, point):
    chat = shell.daemon.chat()
    chat.say("Second.")
    whole = chat.transcript()
    undo = shell.out("rewind", chat.id, point, 2).partition(": sidecar ")[2]
    assert chat.transcript() == whole[:1]
    shell.run(*undo.split())
    assert chat.transcript() == whole


def test_fork_prints_only_the_new_name(shell):
    chat = shell.daemon.chat()
    chat.say("Second.")
    assert Chat(chat.wire, shell.out("fork", chat.id).strip()).transcript() == chat.transcript()
    assert shell.json("fork", chat.id, "early", "--to-turn", 2) == {"sessionId": "early"}
    assert Chat(chat.wire, "early").transcript() == chat.transcript()[:1]
    assert "is taken" in shell.failure("fork", chat.id, "early")


@pytest.mark.parametrize(("ending", "encoding"), [("", "utf-8"), ("\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_redact_reads_standard_input_however_it_was_saved(shell, ending, encoding):
    chat = shell.daemon.chat(task=f"The key is {SECRET}.")
    copy = chat.fork()
    result = shell.run("redact", chat.id, input=(SECRET + ending).encode(encoding))
    assert result.stdout == "Redacted 1 occurrence.\n"
    assert copy.id in result.stderr
    assert files_holding(shell.daemon.folder(chat), "4f9a.") == []


def test_redact_does_not_echo_what_is_typed(shell):
    chat = shell.daemon.chat(task=f"The key is {SECRET}.")
    screen = shell.in_terminal("redact", chat.id, prompt="Text to redact:", answer=SECRET)
    assert "Redacted 1 occurrence." in screen and SECRET not in screen


@pytest.mark.parametrize(
    ("given", "cause"), [(b" \n", "no text"), (b"caf\xe9!", "UTF-8"), (b"x" * 2**20, "longer")], ids=len
)
def test_redact_refuses_what_is_no_text(shell, given, cause):
    assert cause in shell.failure("redact", shell.daemon.chat().id, input=given)


def test_delete_asks_first(shell):
    first, second = shell.daemon.chat(), shell.daemon.chat()
    for answer in ("n\n", "\n", ""):
        assert "Nothing was deleted" in shell.run("delete", first.id, input=answer, status=1).stderr
    assert "'absent'" in shell.failure("delete", "--yes", first.id, "absent")
    assert shell.daemon.folder(first).exists()
    assert f"Deleted {first.id}." in shell.in_terminal("delete", first.id, prompt="[y/N]", answer="y")
    assert shell.json("delete", "--yes", second.id) == {"deleted": [second.id]}
    assert not shell.daemon.folder(first).exists() and not shell.daemon.folder(second).exists()


def test_a_pin_that_going_back_loses_is_named_with_the_way_to_keep_it(shell):
    chat = shell.daemon.chat()
    chat.work()
    chat.say("Next.")
    chat.call("session/pin", text="-Don't push.")
    assert "-Don" in shell.run("fork", chat.id, "--to-turn", 2).stderr
    advice = shell.run("rewind", chat.id, "--to-turn", 2).stderr.partition("To keep it: sidecar ")[2]
    shell.run(*shlex.split(advice))
    assert [pin["text"] for pin in chat.status()["pins"]] == ["-Don't push."]
