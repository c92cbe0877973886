"""`sidecar export`, and the way back in."""

import json

import pytest
from markdown_it import MarkdownIt

from tests.cli.shell import HOSTILE, OBEYED, compacted, hostile_chat
from tests.support.checkers import DIALECTS
from tests.support.host import Chat


def copy_of(shell, chat, *flags):
    copy = Chat(chat.wire, f"{chat.id}-copy")
    shell.run("import", "-", "--session", copy.id, input=shell.out("export", chat.id, *flags))
    return copy


def transcript(chat):
    page = chat.call("transcript/read")
    return page["messages"], [info | {"time": None} for info in page["info"]]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_array_holds_the_whole_transcript_and_imports_as_the_same(shell, dialect):
    chat = shell.daemon.chat(dialect=dialect)
    compacted(chat, HOSTILE)
    chat.say("<system-reminder>Plan mode is on.</system-reminder>")
    chat.append(chat.build.user_with_image("Look"), *chat.build.reply("Seen.", thinking="Hm."))
    assert json.loads(shell.out("export", chat.id)) == transcript(chat)[0]
    copy = copy_of(shell, chat)
    assert (transcript(copy), copy.status()["dialect"]) == (transcript(chat), dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_session_format_keeps_what_the_messages_cannot_tell(shell, dialect):
    chat = shell.daemon.chat(dialect=dialect, task=None)
    chat.call("session/open", title="Tabs")
    chat.append(chat.build.system("In the transcript."))
    chat.say("Go.")
    chat.say("Use tabs.", info=[{"steer": True}])
    chat.say("From a hook.", info=[{"synthetic": "hook", "meta": {"n": 1}}])
    system = chat.call("context/prepare", system="Apart from it.")["system"]
    copy = copy_of(shell, chat, "--format", "session")
    assert transcript(copy) == transcript(chat)
    assert all(copy.status()[key] == chat.status()[key] for key in ("dialect", "model", "title"))
    assert copy.call("context/prepare")["system"] == system
    assert "marks on 2 messages" in shell.in_terminal("export", chat.id)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_array_that_fits_every_dialect_goes_back_into_its_session(shell, dialect):
    chat = shell.daemon.chat(dialect=dialect)
    outcome = shell.json("import", "-", "--session", chat.id, input=shell.out("export", chat.id))
    assert (outcome["added"], outcome["dialect"]) == (0, dialect)


def test_an_empty_session_is_an_empty_array(shell):
    assert json.loads(shell.out("export", shell.daemon.chat(task=None).id)) == []


def test_an_unknown_session_writes_nothing(shell):
    assert "no session" in shell.failure("export", "nobody")


@pytest.mark.parametrize("form", ["json", "markdown", "session"])
def test_stored_text_stays_text(shell, form):
    output = shell.run("export", hostile_chat(shell.daemon).id, "--format", form).stdout_bytes.decode()
    assert "Needle" in output and not any(code in output for code in OBEYED)
    assert form != "markdown" or "<script>" not in MarkdownIt().render(output)
