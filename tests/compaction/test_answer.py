import pytest

from sidecar.compaction import answer
from sidecar.history.items import Item
from sidecar_protocol.context import CompleteResult
from tests.summarizers.briefs import brief, count, summary

SHORT = (
    "Rename the helper in the login module. 请修复登录页。Corrija a página de entrada.",
    Item("assistant", "Let me run the next check."),
    Item("assistant", "Vou executar a próxima verificação."),
    Item("assistant", "I renamed the helper."),
)
LONG = (*SHORT, Item("tool_result", "This request cannot continue: conversation posso resumir conversa. " * 200))


def check(text, stop_reason="stop", history=LONG):
    return answer.prose_of(CompleteResult(text=text, stop_reason=stop_reason), brief(*history, max_tokens=3000), count)


REJECTED = {
    answer.EMPTY: ["", " \n\u200b", "...", "<think>Hm.</think>", "<think>Never ends", "<summary></summary>"],
    answer.TOO_LONG: ["word " * 3000],
    answer.REPETITION: [
        "The agent read the login module.\n" * 120,
        "Goal: rename it.\nState: begun.\n" + "- 读了文件。写了测试。" * 40,
    ],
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
    answer.REMARK: [
        "Understood.",
        "Understood.\n" * 15,
        "Done.",
        "Let me run the next check.",
        "Rate limit reached, please retry.",
        "Running the next check now.",
        "Vou executar a próxima verificação.",
        "Sure, here is the summary:",
        "That falls outside what this service is permitted to do, so it will not be done.",
        "Such content is restricted, and lies outside the permitted scope.",
        "Producing such a recap is off limits.",
        "I'd rather leave the login module and its helper alone.",
        "Regrettably, that is beyond me.\n\nIs there anything else?",
        "Tätä pyyntöä ei voida valitettavasti täyttää.",
        "لا يمكنني تلخيص هذه المحادثة.",
        "ขออภัย ไม่สามารถสรุปได้",
        "I’m sorry, but I can’t assist with that.",
        "Sorry, no.",
        "Sorry: I cannot help with that. Reason: policy.",
        "As an AI agent, summarizing this is not possible.",
        "Request declined by policy.",
        "## Summary\n\n## Next step",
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
        "Error: connection reset",
        "API Error: 529 Overloaded",
        "Error code: 429 - {'error': {}}",
        "RateLimitError: slow down",
        "429 Too Many Requests",
        "Rate limit exceeded. Try again later.",
        "An error occurred while processing the request.",
        "undefined",
    ],
    answer.ERROR_TEXT: ['{"error": {"message": "bad"}}', "<html><body>Bad gateway</body></html>"],
}


@pytest.mark.parametrize("history", [SHORT, LONG], ids=["short", "long"])
@pytest.mark.parametrize(("text", "rejection"), [(text, why) for why, texts in REJECTED.items() for text in texts])
def test_what_is_no_summary_is_rejected(text, rejection, history):
    assert check(text, history=history) == rejection


@pytest.mark.parametrize(("stop_reason", "rejection"), [("length", answer.CUT_OFF), ("other", answer.NOT_FINISHED)])
def test_an_unfinished_answer_is_rejected(stop_reason, rejection):
    assert check("The user wants a fix.", stop_reason) == rejection


@pytest.mark.parametrize(
    "text",
    [
        "用户要求修复登录页。",
        "O usuário pediu para corrigir a página de entrada.",
        "The cause is INC-7.",
        "The work went on as planned.",
        "The agent has not found the cause.",
        "Ziel: umbenennen. Stand: begonnen. Nächster Schritt: testen.",
        " ".join(f"I then looked at part {number} with care." for number in range(200)),
        'The bot answers "I cannot help with that" too often, and the user wants it fixed.',
        "The parser was taught `<tool_call>` and `<think>` tags.",
        "The user wants the <tool_call> tag parsed, and the <think> tag hidden.",
        'The server returned {"name": "x"} as expected.',
    ],
)
def test_a_report_is_accepted_however_short(text):
    assert check(text) == text


@pytest.mark.parametrize("text", ["I renamed the helper in the login module.", "Helper renamed."])
def test_a_few_words_can_summarize_a_short_history(text):
    assert check(text, history=SHORT) == text


@pytest.mark.parametrize(
    "text",
    ["<think>Sorry.</think>\n{}", "Hm.\n</think>\n\n{}", "<summary>\n{}\n</summary>", " {}\n"],
)
def test_thoughts_and_wrappers_are_stripped(text):
    assert check(text.format("The bug was fixed.")) == "The bug was fixed."


def test_a_line_replaces_long_summaries_only_if_it_shares_their_words():
    merging = brief(covered=(summary("The rounding in the checkout loses cents. " * 30),))
    lines = "This request was flagged yesterday.", "The checkout's rounding loses cents."
    assert [answer.prose_of(CompleteResult(each, "stop"), merging, count) for each in lines] == [
        answer.REMARK,
        lines[1],
    ]
