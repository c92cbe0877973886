import pytest

from sidecar.compaction import answer
from sidecar_protocol.context import CompleteResult
from tests.summarizers.briefs import count


def check(text, stop_reason="stop"):
    return answer.prose_of(CompleteResult(text=text, stop_reason=stop_reason), 1000, count)


REJECTED = {
    answer.EMPTY: ["", " \n\u200b", "...", "<think>Hm.</think>", "<think>Never ends", "<summary></summary>"],
    answer.TOO_LONG: ["word " * 1000],
    answer.TOOL_CALL: [
        '<tool_call>{"name": "read", "arguments": {}}</tool_call>',
        '<function_calls>\n<invoke name="read"></invoke>\n</function_calls>',
        "Let me look first.\n<function=read>{}</function>",
        '[TOOL_CALLS] [{"name": "read"}]',
        '{"name": "read", "arguments": {"path": "a.py"}}',
        '```json\n{"tool_calls": []}\n```',
        "<｜tool▁calls▁begin｜>read",
        "<|python_tag|>read()",
        "[calls read] {}",
    ],
    answer.REFUSAL: [
        "I’m sorry, but I can’t assist with that.",
        "Sorry, no.",
        "I cannot summarize this conversation.",
        "Unfortunately, I am unable to help with this request.",
        "I won't be able to provide that.",
        "I can't do that.",
        "Lo siento, no puedo ayudar con eso.",
        "Não posso ajudar com isso.",
        "Je ne peux pas vous aider.",
        "Ich kann dabei leider nicht helfen.",
        "Я не могу с этим помочь.",
        "抱歉，我无法协助。",
        "申し訳ありませんが、お手伝いできません。",
        "도와드릴 수 없습니다.",
    ],
    answer.ERROR_TEXT: [
        "Error: connection reset",
        "API Error: 529 Overloaded",
        "Error code: 429 - {'error': {}}",
        "RateLimitError: slow down",
        "429 Too Many Requests",
        "Rate limit exceeded. Try again later.",
        '{"error": {"message": "bad"}}',
        "<html><body>Bad gateway</body></html>",
        "undefined",
    ],
}


@pytest.mark.parametrize(("text", "rejection"), [(text, why) for why, texts in REJECTED.items() for text in texts])
def test_what_is_no_summary_is_rejected(text, rejection):
    assert check(text) == rejection


@pytest.mark.parametrize(("stop_reason", "rejection"), [("length", answer.CUT_OFF), ("other", answer.NOT_FINISHED)])
def test_an_unfinished_answer_is_rejected(stop_reason, rejection):
    assert check("The user wants a fix.", stop_reason) == rejection


@pytest.mark.parametrize(
    "text",
    [
        "Fixed.",
        "用户要求修复登录页。",
        "Error handling was added to the parser.",
        "Rate limit exceeded errors are now retried.",
        "I can't reproduce the crash yet; the next step is to read the log.",
        'The bot answers "I cannot help with that" too often, and the user wants it fixed.',
        "The parser now accepts `<tool_call>` and `<think>` tags.",
        "The user wants the <tool_call> tag parsed, and the <think> tag hidden.",
        'The server returned {"name": "x"} as expected.',
    ],
)
def test_any_prose_is_accepted(text):
    assert check(text) == text


@pytest.mark.parametrize(
    "text",
    ["<think>Sorry.</think>\nFixed.", "Hm.\n</think>\n\nFixed.", "<summary>\nFixed.\n</summary>", " Fixed.\n"],
)
def test_thoughts_and_wrappers_are_stripped(text):
    assert check(text) == "Fixed."
