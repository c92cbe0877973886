"""A conversation is the same however it was saved, and a file that is none is refused with its cause and line."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
from contextlib import closing

import pytest

from sidecar.importers import cursor
from sidecar.importers.conversation import Conversation
from sidecar.importers.reader import read
from sidecar.importers.records import BadFile
from sidecar.importers.text import zstd
from tests.importers.logs import CLAUDE_LOG, CODEX_LOG, PI_LOG, assistant, claude_block, imported, lines, user

CHAT = [user("Répare le café ☕ 😀"), assistant("Done.") | {"n": [1e-7, -12.5, True, None]}]
BODY = {"model": "claude-x", "max_tokens": 4096, "system": "Be brief.", "messages": CHAT}
SAMPLES = {
    "claude": lines(*CLAUDE_LOG),
    "codex": lines(*CODEX_LOG),
    "pi": lines(*PI_LOG),
    "lines": lines(*CHAT),
    "array": json.dumps(CHAT, indent=2, ensure_ascii=False),
    "body": json.dumps(BODY, indent=2, ensure_ascii=False),
}


def rewritten(text, **style):
    try:
        return json.dumps(json.loads(text), **style)
    except ValueError:
        return "".join(json.dumps(json.loads(line), **style) + "\n" for line in text.split("\n") if line)


SAVINGS = {
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")},
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\t\n") + "\n\n",
    "no final newline": str.rstrip,
    "one line": lambda text: text.replace("\n", ""),
    "sorted and escaped": lambda text: rewritten(text, sort_keys=True),
    "indented": lambda text: rewritten(text, indent=4),
    **{kind.__name__: lambda text, kind=kind: kind.compress(text.encode()) for kind in (gzip, bz2, lzma, zstd)},
    "compressed twice, in UTF-16": lambda text: gzip.compress(lzma.compress(text.encode("utf-16"))),
}


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 1))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("sample", SAMPLES)
def test_the_result_is_the_same_however_the_file_was_saved(sample, saving):
    assert imported(SAVINGS[saving](SAMPLES[sample])) == imported(SAMPLES[sample])


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_chunk_may_end_anywhere(sample):
    for content in (SAMPLES[sample].replace("\n", "\r\n"), rewritten(SAMPLES[sample]).encode("utf-16")):
        assert imported(content, source=Trickle) == imported(SAMPLES[sample])


@pytest.mark.parametrize("log", [CLAUDE_LOG, CODEX_LOG, PI_LOG])
def test_a_log_may_have_been_turned_into_an_array(log):
    assert imported(json.dumps(log)) == imported(lines(*log))


@pytest.mark.parametrize("source", [io.BytesIO, Trickle])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_bytes_that_are_not_utf_8_are_replaced_with_a_warning(mark, source):
    found = imported(mark + lines(user("café €5")).encode("cp1252") + lines(user("thé")).encode(), source=source)
    assert found.messages == [user("caf\ufffd \ufffd5"), user("thé")]
    assert len(found.warnings) == 1 and "not valid UTF-8" in found.warnings[0]


def test_a_replacement_character_in_the_file_is_no_cause_for_a_warning():
    assert imported(lines(user("\ufffd"))).warnings == []


def test_half_a_surrogate_pair_is_replaced():
    assert imported('[{"role": "user", "content": "a\\ud83d b\\ud83d\\ude00"}]').messages == [user("a\ufffd b😀")]


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
def test_a_number_that_is_not_finite_becomes_null(number):
    assert imported(f'[{{"role": "user", "content": "a", "n": {number}}}]').messages == [user("a") | {"n": None}]


@pytest.mark.parametrize("escaped", [False, True])
def test_a_last_line_torn_at_any_byte_is_reported_and_left_out(escaped):
    last = json.dumps(CHAT[1] | CHAT[0], ensure_ascii=escaped).encode()
    for end in range(1, len(last)):
        found = imported(lines(CHAT[0]).encode() + last[:end])
        assert (found.messages, found.warnings) == (CHAT[:1], ["line 2 is only half written, and was left out"])


GOOD = lines(user("Hello"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "line 1: the file is empty"),
        ("[]", "line 1: the file holds no messages"),
        ("\n\nname,age\n", "line 3: not a conversation: expected JSON"),
        (b"PK\x03\x04\0\0\0\0", "line 1: the file is not JSON but a zip archive"),
        (bytes(range(256)), "line 1: not a conversation: expected JSON"),
        (gzip.compress(GOOD.encode())[:-9], "the compressed data is cut short"),
        (b"\xfd7zXZ\0" + b"?" * 99, "the compressed data cannot be read"),
        ('{"name": "app", "type": "module"}', "line 1: not a conversation"),
        ('[\n{"type": "Feature", "id": "a"}]', "line 2: not a conversation"),
        ('[{"name": "Ann", "role": "user"}]', "line 1: not a conversation"),
        ("[\n1]", "line 2: expected a message, which is an object, not a number"),
        (GOOD + "{oops}\n" + GOOD, "line 2: not valid JSON"),
        (GOOD + "oops", "line 2: not valid JSON"),
        (GOOD + '{"role": "user", "content": "cut\n' + GOOD, "line 2: not valid JSON"),
        (GOOD + '{"role": "user",\n' + GOOD, "line 2: not valid JSON: the record is cut short"),
        (GOOD + '{"role": "user", "content":\n' + GOOD + GOOD, "line 2: not valid JSON: the record is cut short"),
        (GOOD + '{"role": "user", "content":\n' + GOOD, "line 2: not valid JSON: the record is cut short"),
        ("[\n" + GOOD + "\n", "line 2: not valid JSON: the file ends too early"),
        (GOOD + '{"role": "user",\n', "line 2: not valid JSON: the file ends in the middle"),
        ("[\n" + GOOD + ",\n" + GOOD[:-9], "line 4: not valid JSON: the file ends in the middle"),
        ("[" + GOOD + GOOD + "]", "line 2: not valid JSON: expecting ','"),
        (GOOD + lines({"content": "x"}), "line 2: not a message: it has no role"),
        (GOOD + lines({"role": "robot", "content": "x"}), "line 2: not a message: role must be one of"),
        (GOOD + lines({"type": "function_call"}), "line 2: not a message: call_id must be a string"),
        (lines({"role": "user", "parts": [{"type": "text", "text": "x"}]}), "line 1: not a message of a known dialect"),
        (lines(CLAUDE_LOG[1], {"type": "user", "message": "x"}), "line 2: the record's message must be an object"),
        (lines(BODY | {"input": CHAT}), "line 1: input is a second list of messages"),
        (lines(BODY, BODY), "line 2: more follows the conversation's end"),
        (GOOD + "[" * 100_000, "line 2: the JSON is nested too deeply"),
        (GOOD + '{"n": ' + "9" * 5000 + "}", "line 2: a number has too many digits"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_a_bad_file_is_refused_with_its_cause_and_line(content, expected):
    with pytest.raises(BadFile) as refusal:
        imported(content)
    assert str(refusal.value).startswith(expected)


def test_damaged_lines_can_be_skipped():
    found = imported(GOOD + '{"role": "user",\n' + GOOD + "\0\0\0\n" + GOOD, skip_damaged=True)
    assert (len(found.messages), found.skipped) == (3, {"damaged line": 2})


@pytest.mark.parametrize(
    "damage",
    [
        "{oops}\n",
        "2026-01-01 WARN retrying\n",
        "null\n",
        "[1] done\n",
        lines(claude_block("r1", {"type": "text", "text": None})),
    ],
)
def test_a_refusal_names_the_flag_that_keeps_the_rest(damage):
    content = lines(*CLAUDE_LOG[:4]) + damage + lines(*CLAUDE_LOG[4:])
    with pytest.raises(BadFile, match=r"line 5: .*--skip-damaged"):
        imported(content)
    assert imported(content, skip_damaged=True).messages == imported(lines(*CLAUDE_LOG)).messages


def test_a_bad_header_is_never_skipped():
    with pytest.raises(BadFile, match="line 1: this release reads only"):
        imported(lines({"type": "sidecar_session", "version": 99}, {"message": CHAT[0]}), skip_damaged=True)


def test_a_value_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(cursor, "LARGEST_VALUE", 2**20)
    with pytest.raises(BadFile, match="line 2: one value is longer than 1 MiB"):
        imported(GOOD + lines(user("x" * 2**21)))


def test_a_request_body_on_one_line_is_not_held_in_memory():
    content = io.BytesIO(json.dumps({"messages": [user("x" * 10_000)] * 2000}).encode())
    with closing(Conversation()) as conversation:
        tracemalloc.start()
        read(content, conversation)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert conversation.spool.count() == 2000 and peak < 3_000_000


def places_in(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places_in(each)


@pytest.mark.parametrize("odd", [None, -1.5, "x\ud83d", [[]], {}, [{"type": {}}]], ids=ascii)
def test_no_value_in_any_field_crashes_a_reader(odd):
    for sample in (CLAUDE_LOG, CODEX_LOG, PI_LOG, [BODY | {"tools": [{"name": "read"}]}]):
        records = json.loads(json.dumps(sample))
        for holder, key in list(places_in(records)):
            holder[key], kept = odd, holder[key]
            try:
                assert imported("\n".join(map(json.dumps, records))).messages
            except BadFile as refusal:
                assert str(refusal).startswith("line ")
            holder[key] = kept
