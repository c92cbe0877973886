"""Real conversations through the real process, with a request before each of the model's replies."""

import pytest

from tests.support.host import Chat, Summarizer, model_of, text_of
from tests.support.places import shared_json

TRANSCRIPTS = [
    ("cc-entire-cd95", 48_000, False),
    ("cc-entire-f0c3", 64_000, True),
    ("cc-entire-fc99", 48_000, False),
    ("cc-zh-cee-6157", 48_000, True),
    ("cc-zh-tail-5f51", 64_000, False),
    ("codex-gitsync-f272", 128_000, False),
    ("mini-requests-1142", 16_000, False),
    ("pi-before-compaction", 64_000, True),
]


def typed(message):
    content = message["content"]
    return [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]


def replay(chat, messages):
    """Returns the last request."""
    appended, previous, task = 0, [], []
    for index, message in enumerate(messages):
        if message["role"] == "user":
            task = typed(message)
        elif message["role"] == "assistant" and index > appended:
            chat.append(*messages[appended:index])
            appended, request = index, chat.prepare()
            assert "rewrite" in request or request["messages"][: len(previous)] == previous, index
            previous = request["messages"]
            said = "\n".join(text for each in previous if each["role"] == "user" for text in typed(each))
            assert all(text in said for text in task), index
            chat.wire.received.clear()
    chat.append(*messages[appended:])
    return previous


@pytest.mark.parametrize(("name", "window", "has_model"), TRANSCRIPTS)
def test_every_request_is_valid_fits_and_holds_the_task_and_nothing_is_lost(daemon, name, window, has_model):
    messages = shared_json(f"transcripts/openai-chat/{name}.json.xz")
    chat = Chat(daemon.window(Summarizer() if has_model else None), name)
    chat.call("session/open", dialect="openai-chat", model=model_of(window))
    last = text_of(replay(chat, messages))

    assert chat.transcript() == messages
    assert len(chat.segments()) == chat.status()["compactions"] > 0
    results = ((item_id, typed(each)) for item_id, each in enumerate(messages, 1) if each["role"] == "tool")
    lines = {line: item_id for item_id, texts in results for text in texts for line in text.splitlines()}
    whole = text_of(messages)
    gone = (line for line in lines if 40 < len(line) < 120 and line.count(" ") > 5 and text_of(line)[1:-1] not in last)
    rare = next(line for line in gone if whole.count(text_of(line)[1:-1]) == 1)
    assert lines[rare] in chat.found(rare)
