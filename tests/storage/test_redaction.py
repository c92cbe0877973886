import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.history import events as ev
from sidecar.history.state import Command, FileUse, Frame, Ledger, Name, Profile, Quote
from sidecar.storage import files
from sidecar.storage.occurrences import MARK, Needle, distinctive_words
from sidecar.storage.scrubbing import Scrubber
from sidecar_protocol.common import MessageInfo
from sidecar_protocol.sessions import Pin
from tests.storage.script import MODEL, Script, assistant, contents, raw, user

SECRET = "sk-live-4f9Qz7Lm2Xw8"


def call(arguments, name="run"):
    function = {"name": name, "arguments": arguments}
    return {"role": "assistant", "tool_calls": [{"id": "id1", "type": "function", "function": function}]}


def blocks(*content):
    return {"role": "assistant", "content": list(content)}


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def tool_use(value):
    return blocks({"type": "tool_use", "id": "id1", "name": "run", "input": value})


def gemini_call(args, signature="c2ln"):
    return {"role": "model", "parts": [{"functionCall": {"name": "run", "args": args}, "thoughtSignature": signature}]}


def gemini_result(response, key="functionResponse"):
    return {"role": "user", "parts": [{key: {"name": "run", "response": response}}]}


@pytest.mark.parametrize(
    ("text", "message", "expected", "count"),
    [
        ("abc", user("abc abcabc"), user(f"{MARK} {MARK}{MARK}"), 3),
        ("é😀", rb'{"role":"user","content":"\u00E9\ud83d\ude00!"}', user(f"{MARK}!"), 1),
        ("a/b", rb'{"role":"user","content":"\u0061\/b"}', user(MARK), 1),
        ('p"é', user(json.dumps({"key": 'p"é'})), user(f'{{"key": "{MARK}"}}'), 1),
        ('p"é', call(json.dumps({"a": json.dumps(['p"é'])})), call(f'{{"a":"[\\"{MARK}\\"]"}}'), 1),
        ("C:\\new", user("C:\\new"), user(MARK), 1),
        ("key", call('{"key": 1.50}'), call(f'{{"{MARK}":1.50}}'), 1),
        ("k", tool_use({"k": 1, MARK: 2}), tool_use({f"{MARK} 0": 1, MARK: 2}), 1),
        ("abc", call('{"cut off": "abc'), call(f'{{"cut off": "{MARK}'), 1),
        ("abc", call("[" * 900 + '"abc"' + "]" * 900), call("[" * 900 + f'"{MARK}"' + "]" * 900), 1),
        ("user", user("a user"), user(f"a {MARK}"), 1),
        ("id", call('{"id":"id"}'), call(f'{{"{MARK}":"{MARK}"}}'), 2),
        ("content", user("content"), user(MARK), 1),
        ('"', call('{"a":"\\""}'), call(f'{{"a":"{MARK}"}}'), 1),
        ("1", call('{"n":1,"m":true}'), call(f'{{"n":"{MARK}","m":true}}'), 1),
        ("e", {**user("e"), "vendor_field": 1}, {**user(MARK), "vendor_field": 1}, 1),
        ("run", call("{}"), call("{}"), 0),
        ("1", blocks(image("AA1A")), blocks(image("AA1A")), 0),
        (SECRET, {**user("x"), SECRET: {"v": SECRET}}, {**user("x"), MARK: {"v": MARK}}, 2),
        (SECRET, tool_use({"type": SECRET}), tool_use({"type": MARK}), 1),
        (SECRET, f'{{"role":"user","content":"{SECRET}","content":"x"}}'.encode(), user("x"), 1),
        (SECRET, gemini_call({"id": SECRET}), gemini_call({"id": MARK}, "skip_thought_signature_validator"), 1),
        (SECRET, gemini_result({"type": [SECRET]}), gemini_result({"type": [MARK]}), 1),
        (
            "abc",
            gemini_result({"data": "abc"}, "function_response"),
            gemini_result({"data": MARK}, "function_response"),
            1,
        ),
        ("run", gemini_call({}), gemini_call({}), 0),
        ("parts", gemini_result({"output": "parts"}), gemini_result({"output": MARK}), 1),
        ('"pin": "77"', call('{"pin": "77"}'), call(f'{{"redacted":"{{{MARK}}}"}}'), 1),
        (
            "abc",
            blocks({"type": "thinking", "thinking": "abc", "signature": "c2ln"}),
            blocks({"type": "thinking", "thinking": MARK, "signature": ""}),
            1,
        ),
    ],
)
def test_a_message_loses_the_text_and_keeps_its_shape(text, message, expected, count):
    scrubber = Scrubber(text)
    assert (msgspec.json.decode(scrubber.message(raw(message))), scrubber.count) == (expected, count)


@settings(max_examples=150)
@given(st.text('xy"\\/\né😀', min_size=1, max_size=6), st.integers(0, 3), st.booleans())
def test_a_text_is_found_at_any_depth_of_escaping(text, depth, ascii_only):
    string = f"<<{text}>>"
    for _ in range(depth):
        string = json.dumps(string, ensure_ascii=ascii_only)
    replaced, count = Needle(f"<{text}>").replace(string)
    for _ in range(depth):
        replaced = json.loads(replaced)
    assert (replaced, count) == (f"<{MARK}>", 1)


@pytest.mark.parametrize("text", [SECRET, SECRET + "".join(map(str, range(300)))])
def test_pieces_are_runs_of_eight_or_more(text):
    assert Needle(text, pieces=True).replace(f"{text[:7]}… {text[2:15]}…") == (f"{text[:7]}… {MARK}…", 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("postgres://admin:Xq7pL2vT9z@db.internal/production", ["Xq7pL2vT9z"]),
        ("AWS_SECRET=wJalrXUtnFEMI7K7MDENGbPxRfiCY3z", ["wJalrXUtnFEMI7K7MDENGbPxRfiCY3z"]),
        ("Bearer 9f8e7d6c5b4a", ["9f8e7d6c5b4a"]),
        ("getUserById sha256sum PostgreSQL14 20240101T120000Z 12345678 utf8ToBase64 kubernetes", []),
        ("Xq7pL2vT9z", []),
    ],
)
def test_only_words_that_look_random_are_secrets_by_themselves(text, words):
    assert distinctive_words(text) == words


def leaky(home):
    script = Script.create(home, title=f"about {SECRET}")
    script.append(user(f"abandoned {SECRET}"))
    script.rewind(to_turn=1)
    script.append(user(f"use {SECRET}"), call(json.dumps({"key": SECRET})), info=MessageInfo(meta={SECRET: [SECRET]}))
    script.append({"role": "tool", "tool_call_id": "id1", "content": f"{SECRET} works"})
    script.commit(
        ev.Replaced(4, raw({"role": "tool", "tool_call_id": "id1", "content": f"{SECRET[:12]}…"}), 3, "trimmed"),
        ev.Framed(Frame(raw(SECRET), raw([{"description": SECRET}]), raw({"user": SECRET}))),
        ev.Pinned((Pin(text=SECRET, tokens=1),)),
        ev.Configured(Profile(MODEL, workspace=f"/{SECRET}")),
        ev.Keyed(SECRET, 4, 1),
    )
    piece = SECRET[8:]
    ledger = Ledger(
        user_words=(Quote(2, piece, piece),),
        files=(FileUse(3, piece, False),),
        commands=(Command(3, piece, "failed", detail=piece),),
        names=(Name(2, piece, 1.0),),
        skills=(Quote(4, piece, piece),),
        jobs=(Command(3, piece, "ok", detail=piece),),
        last_answer=Quote(3, piece),
    )
    script.chat(1).compact(text=f"The key is {SECRET[:15]}", ledger=ledger)
    script.close()
    with script.folder.log.open("ab") as log:
        log.write(b'{"crc":"\xff torn ' + SECRET[:17].encode())
    for path in (script.folder.search, script.folder.path / "search.sqlite-wal", script.folder.segment(1)):
        files.replace_file(path, SECRET.encode())
    return Script.open(home)


def test_no_piece_of_the_text_is_left_in_any_file(home):
    script = leaky(home)
    before = script.session
    assert script.redact(SECRET) == 4
    script.tidy()
    stored = b"".join(contents(home).values()).decode(errors="replace")
    assert [SECRET[at : at + 8] for at in range(len(SECRET) - 7) if SECRET[at : at + 8] in stored] == []
    assert contents(script.folder.damaged) == {"001.txt": b'{"crc":"\xff torn [redacted]'}
    assert script.message(1) == user(f"abandoned {MARK}")
    assert script.session.revision == script.session.transcript_revision == before.revision + 1
    assert next(script.store.changes(before.revision)).events == (
        ev.Redacted(4, script.session.secrets[0]),
        ev.Redacted(0, script.session.secrets[1]),
        ev.SummaryStored(None),
        ev.Rewritten("redact"),
    )
    script.rewind(before_item=4)
    assert script.session.history.entries[0].items[0].text == f"use {MARK}"
    assert script.reopened().session == script.session


@pytest.mark.parametrize("text", ["user", "id", '"', "1", "\\", "e", "{", "type", "appended", "revision", "completed"])
def test_common_texts_break_nothing(home, text):
    script = leaky(home)
    script.append(user(f"has {text}"))
    ids = script.stored_ids()
    assert script.redact(text) > 0
    script.crash()
    script.folder.remove_all_but()
    again = Script.open(home)
    assert (again.session, again.warnings, again.stored_ids()) == (script.session, (), ids)
    (tool_call,) = again.message(3)["tool_calls"]
    assert (tool_call["id"], tool_call["type"], again.message(4)["tool_call_id"]) == ("id1", "function", "id1")
    assert isinstance(json.loads(tool_call["function"]["arguments"]), dict)
    assert again.message(ids[-1]) == user(f"has {MARK}")


@pytest.mark.parametrize("text", ["nowhere", "revision", "assistant", f"{SECRET} and more"])
def test_redacting_a_text_that_is_nowhere_changes_nothing(home, text):
    script = leaky(home)
    session, before = script.session, contents(home)
    assert script.redact(text) == 0
    assert (script.session, contents(home)) == (session, before)


def test_pieces_in_the_originals_stay(home):
    script = Script.create(home)
    script.append(user("my password is hunter2"), assistant("a password is needed"))
    script.commit(ev.Replaced(2, raw(assistant("a password is needed")), 5, "cleaned"))
    assert script.redact("password is hunter2") == 1
    assert script.session.history.entries[1].items[0].text == "a password is needed"
    assert script.message(2) == assistant("a password is needed")


def test_a_snapshot_from_before_cannot_bring_the_text_back(home):
    script = Script.create(home)
    script.append(user("x" * len(MARK)))
    script.append(assistant("the same line at the same offset"))
    script = script.reopened()
    old = script.folder.mirror.read_bytes()
    script.redact("x" * len(MARK))
    script.crash()
    script.folder.mirror.write_bytes(old)
    assert Script.open(home).session == script.session


def test_a_fork_keeps_its_own_copy(home):
    script = leaky(home)
    script.store.fork(script.session, "fork", None, 500.0)
    script.redact(SECRET)
    assert Script.open(home, "fork").message(2) == user(f"use {SECRET}")
