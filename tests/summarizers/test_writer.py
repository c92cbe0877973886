"""Whole jobs, against a scripted host."""

import re
from itertools import islice, permutations

import anyio
import msgspec
import pytest

from sidecar.compaction import prompt
from sidecar.config.settings import SummarizerSettings
from sidecar.history.items import Item, Media
from sidecar.summarizers import writer
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.interface import HostFailed, SummaryFailed
from sidecar_protocol.context import CompleteResult
from tests.summarizers.briefs import brief, count, summary, with_own_request

pytestmark = pytest.mark.anyio

TASK = "Find the cause of INC-42 in src/pay/retry.py."
GOOD = "The user wants the cause of INC-42."
TOOLS = [{"name": "read"}]
OVERFLOW = HostFailed("prompt is too long: 9000 tokens > 3000 maximum")


class Host:
    """Gives its answers in turn, and the last one ever after."""

    def __init__(self, *answers, **settings):
        self.answers, self.calls, self.steps = answers or (GOOD,), [], []
        self.slots = anyio.Semaphore(1)
        self.settings = SummarizerSettings(**settings)

    async def ask(self, params):
        self.calls.append(msgspec.json.decode(msgspec.json.encode(params)))
        answer = self.answers[min(len(self.calls), len(self.answers)) - 1]
        if callable(answer):
            answer = await answer()
        if isinstance(answer, Exception):
            raise answer
        return CompleteResult(text=answer, stop_reason="stop") if isinstance(answer, str) else answer

    async def write(self, brief, **options):
        summarizer = summarizer_for("client", self.settings, {}, self.ask)
        return await writer.write_summary(brief, summarizer, count, self.steps.append, self.slots, **options)

    @property
    def prompts(self):
        return [call["messages"][-1]["content"] for call in self.calls]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(writer, "FIRST_WAIT_S", 0.001)


def long_history(items, **fields):
    return brief(TASK, *(Item("assistant", "word " * 400) for _ in range(items)), **fields)


async def test_the_own_request_is_repeated_with_one_instruction():
    settings = {"tool_choice": "auto", "metadata": {"a": 1}}
    host = Host()
    asked = brief(TASK, instructions="Keep the dates.")
    written = await host.write(with_own_request(asked, "Be brief.", TOOLS, settings | {"stream": True, "stop": ["x"]}))
    [call] = host.calls
    assert (call["system"], call["tools"], call["settings"]) == ("Be brief.", TOOLS, settings)
    assert (call["model"], call["maxOutputTokens"]) == ("own-model", 500)
    assert call["messages"][:-1] == [{"role": "user", "content": TASK}]
    assert all(words in host.prompts[0] for words in ("user's language", "200 words", "Keep the dates."))
    assert (written.text, written.summarizer, written.prompt_version) == (GOOD, "client", prompt.VERSION)
    assert host.steps == []


@pytest.mark.parametrize(
    ("settings", "reserve", "cap"),
    [
        ({"thinking": {"type": "enabled", "budget_tokens": 10_000}}, 16_000, 10_500),
        ({"thinking": {"type": "enabled", "budget_tokens": 15_900}}, 16_000, 16_000),
        ({"thinking": {"type": "adaptive"}}, 16_000, 4596),
        ({"thinking": {"type": "disabled"}}, 16_000, 500),
        ({"reasoning_effort": "high"}, 0, 4596),
        (["not", "an", "object"], 0, 500),
    ],
)
async def test_the_output_cap_leaves_room_for_reasoning(settings, reserve, cap):
    host = Host()
    await host.write(with_own_request(brief(TASK, reserve=reserve), settings=settings))
    assert (host.calls[0]["maxOutputTokens"], host.calls[0]["settings"]) == (cap, settings)


async def test_settings_that_cannot_be_decoded_are_left_out_of_the_call():
    host = Host()
    written = await host.write(with_own_request(brief(TASK), settings=msgspec.Raw(b'{"seed":1e999}')))
    assert written.text == GOOD and not host.calls[0].get("settings")


@pytest.mark.parametrize("prepare", [with_own_request, lambda brief: brief])
async def test_the_cap_rises_when_unseen_reasoning_used_it_up(prepare):
    host = Host(CompleteResult(text="", stop_reason="length"), GOOD)
    await host.write(prepare(brief(TASK)))
    assert host.calls[1]["maxOutputTokens"] > host.calls[0]["maxOutputTokens"] + 4000


@pytest.mark.parametrize(("dialect", "forbidden"), [("openai-chat", "none"), ("anthropic", {"type": "none"})])
async def test_tools_are_forbidden_only_after_a_tool_call(dialect, forbidden):
    host = Host("", CompleteResult(text="", stop_reason="other"), GOOD)
    await host.write(with_own_request(brief(TASK, dialect=dialect), tools=TOOLS))
    assert [call.get("settings") for call in host.calls] == [None, None, {"tool_choice": forbidden}]
    assert host.calls[2]["tools"] == TOOLS


@pytest.mark.parametrize(
    "bad",
    [
        " \n",
        "I'm sorry, but I can't help with that.",
        "Error: 429 Too Many Requests",
        '<tool_call>{"name": "read"}</tool_call>',
        "The user wants the cause of INC-24.",
        "word " * 1000,
        CompleteResult(text="The user wants the", stop_reason="length"),
    ],
    ids=lambda bad: str(bad)[:20],
)
async def test_a_bad_answer_is_asked_for_again_twice_and_never_returned(bad):
    host = Host(bad)
    with pytest.raises(SummaryFailed) as failure:
        await host.write(brief(TASK), retries=False)
    assert ["was rejected" in each for each in host.prompts] == [False, True, True]
    assert len(host.steps) == 3
    assert "INC" not in str([failure.value, host.steps])


async def test_long_prose_without_sections_or_names_is_accepted():
    prose = " ".join(
        f"{' '.join(words)}." for words in islice(permutations(["so", "it", "goes", "on", "and", "up"]), 330)
    )
    assert (await Host(prose).write(brief(TASK, max_tokens=2700))).text == prose


async def test_the_model_is_told_which_name_was_wrong():
    host = Host("The user wants the cause of INC-24.", GOOD)
    assert (await host.write(brief(TASK))).text == GOOD
    assert "INC-24" in host.prompts[1]


async def test_one_false_sentence_is_struck_without_another_call():
    host = Host(f"{GOOD} See INC-24. Nothing is fixed yet.")
    assert (await host.write(brief(TASK))).text == f"{GOOD} Nothing is fixed yet."
    assert (len(host.calls), len(host.steps)) == (1, 1)


@pytest.mark.parametrize(("retries", "waits"), [(True, ["0.001", "0.002"]), (False, [])])
async def test_errors_back_off_and_are_bounded(retries, waits):
    host = Host(HostFailed("429: rate limit for key sk-secret"))
    with pytest.raises(SummaryFailed, match="rate limit") as failure:
        await host.write(brief(TASK), retries=retries)
    assert re.findall(r"retrying in (\S+) s", str(host.steps)) == waits
    assert len(host.calls) == len(waits) + 1
    assert "sk-secret" not in str([failure.value, host.steps])


async def test_a_host_that_hangs_runs_into_the_deadline_and_frees_its_slot():
    host = Host(anyio.sleep_forever, timeout_s=0.2)
    with pytest.raises(SummaryFailed, match=r"within 0\.2 s"):
        await host.write(brief(TASK))
    assert host.slots.value == 1


async def test_no_call_is_made_without_a_slot():
    host = Host(timeout_s=0.2)
    await host.slots.acquire()
    with pytest.raises(SummaryFailed):
        await host.write(brief(TASK))
    assert host.calls == []


async def test_cancelling_ends_the_job_without_a_failure():
    async def cancel():
        scope.cancel()
        await anyio.sleep_forever()

    host = Host(cancel)
    with anyio.CancelScope() as scope:
        await host.write(brief(TASK))
    assert (scope.cancelled_caught, host.slots.value) == (True, 1)


async def test_a_history_larger_than_the_window_is_folded_from_pieces():
    host = Host("The first part was read.", GOOD, context_window=200_000)
    written = await host.write(with_own_request(long_history(520, window=300_000, max_tokens=14_000)))
    assert written.text == GOOD
    assert all(count(each["messages"][0]["content"]) + each["maxOutputTokens"] <= 200_000 for each in host.calls)
    assert re.findall(r'<item id="(\d+)"', "".join(host.prompts)) == [str(each) for each in range(1, 522)]
    assert "<summary>\nThe first part was read.\n</summary>" in host.prompts[1]


@pytest.mark.parametrize("window", [1024, 2048, 8000])
async def test_every_call_fits_a_small_window_whatever_is_long(window):
    host = Host("word " * 390, context_window=window)
    context = (summary("old " * 9000),)
    await host.write(
        brief(TASK, Item("tool_result", "x y " * 500_000), TASK, context=context, instructions="a " * 9000)
    )
    assert all(count(each["messages"][0]["content"]) + each["maxOutputTokens"] <= window for each in host.calls)


async def test_calls_obey_the_byte_limit_and_carry_no_images():
    picture = Item("user", "图\n" * 2000, media=(Media("image", 10**6),))
    host = Host("The user sent pictures.")
    await host.write(with_own_request(brief(*[picture] * 5, max_body_bytes=20_000)))
    assert all(len(msgspec.json.encode(call)) <= 20_000 for call in host.calls)
    assert "".join(host.prompts).count("[image not shown]") == 5


async def test_an_overflow_leads_to_pieces_within_the_window_that_it_names():
    host = Host(OVERFLOW, GOOD)
    await host.write(with_own_request(long_history(10), tools=TOOLS), retries=False)
    assert len(host.calls) > 2
    assert all("tools" not in call and count(str(call["messages"])) + 500 <= 3000 for call in host.calls[1:])


async def test_an_overflow_in_a_later_piece_loses_no_item():
    host = Host(GOOD, HostFailed("context_length_exceeded"), GOOD, context_window=6000)
    await host.write(long_history(20))
    answered = host.prompts[0] + "".join(host.prompts[2:])
    assert re.findall(r'<item id="(\d+)"', answered) == [str(each) for each in range(1, 22)]


async def test_too_many_bytes_leads_to_one_call_with_rendered_text():
    host = Host(HostFailed("request_too_large"), GOOD)
    await host.write(with_own_request(brief(TASK)))
    assert ["<conversation>" in each for each in host.prompts] == [False, True]


async def test_endless_overflows_end_in_failure():
    host = Host(HostFailed("context_length_exceeded"))
    with pytest.raises(SummaryFailed):
        await host.write(long_history(50))
    assert len(host.calls) <= 5


async def test_a_window_too_small_for_the_instruction_fails_without_a_call():
    host = Host(context_window=300)
    with pytest.raises(SummaryFailed, match="300 tokens is too small"):
        await host.write(brief(TASK))
    assert host.calls == []


@pytest.mark.parametrize(("kind", "sends_context"), [("pass2", False), ("single", True)])
async def test_pass_2_sends_only_what_it_covers(kind, sends_context):
    host = Host()
    asked = brief("Go on.", kind=kind, covered=(summary(TASK),), context=(summary("Long ago."),))
    await host.write(asked if sends_context else with_own_request(asked))
    assert TASK in host.prompts[0]
    assert ("Long ago." in host.prompts[0]) == sends_context
