import pytest

from sidecar.dialects.registry import checked, dialect_named
from tests.support.native import claude_code, codex


def in_valid_order(dialect, messages):
    """Puts each result straight after its call, with a filler where there is none."""
    results = {dialect.parse(message)[0].call_id: message for message in messages}
    for message in messages:
        items = dialect.parse(message)
        if items[0].kind != "tool_result":
            yield message
            for call in (call for item in items if item.kind == "assistant" for call in item.calls):
                yield results.get(call.id) or dialect.result_message(call, "unknown")


@pytest.mark.parametrize(("name", "load"), [("anthropic", claude_code), ("openai-responses", codex)])
def test_real_messages_are_read_and_make_a_valid_request(sent, name, load):
    dialect = dialect_named(name)
    messages = [checked(dialect, message, index) for index, message in enumerate(load())]
    cleaned = [each for each in map(dialect.clean, messages) if each]
    assert sum(dialect.clean(message) is message for message in messages) > 0.98 * len(messages)
    assert {item.kind for m in cleaned for item in dialect.parse(m)} >= {
        "user",
        "assistant",
        "tool_result",
        "reasoning",
    }
    assert len(sent(name, list(in_valid_order(dialect, cleaned)), cache_markers="auto")[0]) > 200
