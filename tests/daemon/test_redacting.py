"""A redaction takes the secret and no ordinary word, and lasts on every route."""

import pytest

from tests.support.host import SUMMARY, Chat, Summarizer, files_holding, text_of

PASSWORD = "Xq7pL2vT9z"
URL = f"postgres://admin:{PASSWORD}@db.internal/production"


def test_ordinary_words_stay_in_pins_rules_and_summaries(daemon):
    rule, pin = "Never write to db.internal/production.", "Use postgres:// addresses in production."
    chat = daemon.chat(Summarizer(f"{SUMMARY} It uses postgres in production, with the password {PASSWORD}."))
    chat.say(rule)
    chat.call("session/pin", text=pin)
    chat.say(f"Connect to {URL} now.")
    chat.work(text=f"PGPASSWORD={PASSWORD}")
    chat.say("Go on.")
    chat.fill(50)
    chat.compact()
    chat.call("session/redact", text=URL)
    sent = chat.sent()
    for kept in (rule, pin, "Connect to [redacted] now.", "postgres in production, with the password [redacted]."):
        assert kept in sent
    assert not files_holding(daemon.folder(chat), PASSWORD)


def test_a_title_that_was_cut_in_the_middle_of_the_secret_loses_its_part(daemon):
    chat, key = daemon.chat(task=None, passthrough=True), "sk-live-9fK2mQ7xB4nV8cZ1wE5rT3yU6iO0pA"
    chat.prepare(messages=[chat.build.user(f"Deploy the staging service, and then check its health, with {key}.")])
    assert chat.status()["title"].endswith(f"with {key[:19]}…")
    chat.call("session/redact", text=key)
    assert chat.status()["title"].endswith("with [redacted]…")
    assert not files_holding(daemon.folder(chat), key[8:16])


def whole_array(method):
    return lambda chat, text: chat.call(method, messages=[chat.build.user(f"Use {URL}."), chat.build.user(text)])


ROUTES = {
    "append": lambda chat, text: chat.say(text),
    "info": lambda chat, text: chat.say("Hello.", info=[{"meta": {"id": text, "role": [text]}, "synthetic": text}]),
    "array": whole_array("context/prepare"),
    "quote": whole_array("context/quote"),
    "system": lambda chat, text: chat.prepare(system=text),
    "reminder": lambda chat, text: chat.prepare(reminder=text),
    "pin": lambda chat, text: chat.call("session/pin", text=text),
    "title": lambda chat, text: chat.call("session/open", title=text, workspace=f"/{text}"),
    "instructions": lambda chat, text: (chat.fill(50), chat.compact(instructions=text)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("since", ["reload", "fork"])
def test_it_stays_out(daemon, route, since):
    chat = daemon.chat(model := Summarizer(), task=f"Use {URL}.")
    chat.call("session/redact", text=URL)
    chat.call("session/close")
    chat = chat.fork() if since == "fork" else Chat(chat.wire, chat.id)
    result = ROUTES[route](chat, f"{URL} or {PASSWORD}")
    assert PASSWORD not in text_of([result, chat.prepare(), chat.status(), chat.transcript(), model.calls])
    assert not files_holding(daemon.folder(chat), PASSWORD)


def test_a_pin_is_removed_by_the_text_that_it_had_before(daemon):
    chat = daemon.chat()
    chat.call("session/pin", text=f"Use {URL}.")
    chat.call("session/redact", text=URL)
    chat.call("session/unpin", text=f"Use {URL}.")
    assert not chat.status().get("pins")


def test_an_old_array_with_the_password_alone_is_no_edit_after_a_restart(own_daemon):
    chat = own_daemon.chat(task=None)
    array = [
        chat.build.user(f"Use {URL}."),
        *chat.build.reply(f"So the password is {PASSWORD}."),
        chat.build.user("Yes."),
    ]
    chat.prepare(messages=array)
    chat.call("session/redact", text=URL)
    before = chat.prepare()
    own_daemon.restart()
    after = Chat(own_daemon.window(), chat.id).prepare(messages=array)
    assert (after["messages"], after.get("rewrite")) == (before["messages"], None)
