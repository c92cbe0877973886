import json

import pytest

from sidecar.history import events as ev
from tests.support import checkers
from tests.support.checkers.builders import png
from tests.support.core import Host

every_dialect = pytest.mark.parametrize("dialect", checkers.DIALECTS)
GOOD, BAD = png(100, 100, 3000), png(101, 101, 3000)


def working(dialect, **options):
    host = Host(dialect, 200_000, **options)
    host.append(host.say.user_with_image("Fix the build.", GOOD))
    host.round("First result", thinking="First thought")
    return host


def converse(host, refusal, **params):
    """Retries when told to. `refusal` gives the error for a request, if any. Returns the attempts and the warnings."""
    results = []
    while error := refusal(host.prepare(**params)):
        results.append(host.report_error({"error": {"type": "invalid_request_error", "message": error}}))
        assert len(results) < 14
        if not results[-1].retry:
            break
    else:
        results.append(host.report_usage({"input_tokens": host.last.stats.estimate}))
    return len(results), [result.warning for result in results if result.warning]


def index_of(request, text):
    return next(at for at, message in enumerate(request.messages) if text in json.dumps(message))


@every_dialect
@pytest.mark.parametrize(
    ("image", "error"),
    [
        (png(size=6_000_000), "image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes"),
        (png(size=6_000_000), "Image size exceeds the limit of 5242880"),
        (png(9000, 100), "At least one of the image dimensions exceed max allowed size: 8000 pixels"),
        ("AAAA" * 1000, "Could not process image"),
        (BAD, "You uploaded an unsupported image."),
    ],
    ids=["6 MB", "6 MB with a limit", "9,000 px", "no header", "damaged inside"],
)
def test_a_refused_image_leaves_and_the_others_stay(dialect, image, error):
    host = working(dialect)
    (item,) = host.append(host.say.user_with_image("And this?", image))
    attempts, (warning,) = converse(host, lambda request: image in request.text and error)
    assert attempts == 2 and f"item {item}" in warning
    assert GOOD in host.last.text and f"refused it; the original is in item {item}" in host.last.text


@every_dialect
def test_only_the_image_that_the_error_names_leaves(dialect):
    host, field = working(dialect), {"openai-responses": "input", "gemini": "contents"}.get(dialect, "messages")
    inner = "parts" if dialect == "gemini" else "content"
    host.reply("Show me.")
    host.append(host.say.user([host.say.text_part("Look."), host.say.image_part(png()), host.say.image_part(BAD)]))
    host.round("Later")

    def refusal(request):
        shift = dialect == "openai-chat"  # The host sends the system text as a message.
        return BAD in request.text and f"{field}[{index_of(request, BAD) + shift}].{inner}[2]: invalid"

    assert converse(host, refusal, system="Be brief.")[0] == 2
    assert host.history.images == 2


@every_dialect
def test_remedies_that_did_not_help_are_undone(dialect):
    host = working(dialect)
    host.append(*(each | {"x_extra": 1} for each in host.say.reply("Done.")))
    host.user("Go on.")
    attempts, (warning,) = converse(host, lambda request: "x_extra" in request.text and "Invalid request.")
    assert attempts == 4 and "optional fields" in warning and GOOD in host.last.text


@every_dialect
@pytest.mark.parametrize("model", ["test", "claude-opus-5-5"])
def test_when_nothing_helps_the_request_is_as_it_was_and_the_user_is_told_once(dialect, model):
    host = working(dialect, model=model)
    before = host.prepare().text
    _, (warning,) = converse(host, lambda _: "Invalid request.")
    assert "switch to another model" in warning and host.prepare().text == before
    assert converse(host, lambda _: "Invalid request.") == (1, [])


def test_a_host_that_waits_for_the_user_between_attempts_gets_the_same_ladder():
    host, said = working("anthropic"), []
    while "First thought" in host.prepare().text:
        assert host.report_error("Invalid request.").retry
        said.append(f"Try again, number {len(said)}.")
        host.user(said[-1])
    assert GOOD in host.last.text and all(each in host.last.text for each in said)


@every_dialect
def test_a_refused_field_stays_out_of_later_messages(dialect):
    host, attempts = working(dialect), []
    for _ in range(3):
        host.append(*(each | {"x_extra": 1, "x_other": 2} for each in host.say.reply("Done.")))
        host.user("Go on.")
        attempts.append(converse(host, lambda r: "x_extra" in r.text and "property 'x_extra' is unsupported")[0])
    assert attempts == [2, 1, 1] and host.last.text.count("x_other") == 3


def test_our_own_cache_markers_leave_if_they_are_refused():
    host = working("anthropic")
    error = "cache_control: Extra inputs are not permitted"
    assert converse(host, lambda request: "cache_control" in request.text and error)[0] == 2


def test_a_model_that_wants_alternating_roles_gets_them():
    host = working("openai-chat")
    host.user("One.")
    host.user("Two.")

    def refusal(request):
        roles = " ".join(message["role"] for message in request.messages)
        return "user user" in roles and "Conversation roles must alternate user/assistant"

    assert converse(host, refusal)[0] == 2
    host.user("Three.")
    assert converse(host, refusal) == (1, [])


@every_dialect
def test_a_call_that_the_error_names_by_id_is_quoted_as_text(dialect):
    host = working(dialect)
    host.reply(calls=[("call_77", "multi.tool", {"path": "a.py"})])
    host.result("call_77", "No such tool")
    host.round("Last result")
    assert converse(host, lambda request: '"multi.tool"' in request.text and "Invalid tool call call_77")[0] == 2
    assert all(text in host.last.text for text in ("a.py", "No such tool", '"call0"', '"call1"', "First thought"))


def test_a_summary_that_is_refused_leaves():
    host = working("openai-chat", keep_recent=1)
    for _ in range(30):
        host.round("word " * 2000)
    host.pin("Use tabs.")
    host.compact()
    converse(host, lambda request: "<conversation-summary" in request.text and "Content Exists Risk")
    assert "<conversation-summary" not in host.last.text and "Use tabs." in host.last.text


def test_a_second_report_of_one_refusal_takes_no_further_step():
    host = working("openai-chat")
    host.prepare()
    assert host.report_error("Invalid request.").retry and host.report_error("Invalid request.").retry
    assert len(host.logged(ev.Tried)) == 1


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
@pytest.mark.parametrize(("arguments", "sent"), [('{"path": "a.p', {"input": '{"path": "a.p'}), ("", {})])
def test_a_call_that_was_cut_off_is_valid_in_the_first_request(dialect, passthrough, arguments, sent):
    host = working(dialect, passthrough=passthrough)
    (message,) = host.say.reply(calls=[("cut", "", {})])
    call = message["tool_calls"][0]["function"] if dialect == "openai-chat" else message
    call["arguments"] = arguments
    (item,) = host.append(message)
    mended = host.prepare().messages[-2]
    call = mended["tool_calls"][0]["function"] if dialect == "openai-chat" else mended
    assert (call["name"], json.loads(call["arguments"])) == ("unnamed", sent)
    assert host.original(item).decoded() == message


@every_dialect
def test_a_model_without_vision_refuses_only_the_first_image(dialect):
    host, outcomes = working(dialect), []
    for _ in range(2):
        host.append(host.say.user_with_image("And this?", GOOD))
        outcomes.append(converse(host, lambda request: GOOD in request.text and "The model does not support images"))
    assert [(attempts, len(warnings)) for attempts, warnings in outcomes] == [(2, 1), (1, 0)]


@every_dialect
def test_what_was_accepted_before_returns_after_a_vague_refusal_that_passes(dialect):
    host = working(dialect)
    for _ in range(2):
        converse(host, lambda _: None)
        before, errors = host.last.text, iter(["Provider returned error"])
        assert converse(host, lambda _: next(errors, None)) == (2, [])  # noqa: B023
        assert host.prepare().text == before


def test_it_leaves_for_good_if_the_vague_refusal_comes_again():
    host = working("anthropic")
    converse(host, lambda _: None)
    outcomes = [converse(host, lambda request: GOOD in request.text and "Provider returned error") for _ in range(3)]
    assert [(attempts, len(warnings)) for attempts, warnings in outcomes] == [(2, 0), (2, 1), (1, 0)]


@every_dialect
def test_every_kind_of_host_gets_its_history_back_after_an_empty_400(agent_in, dialect):
    agent = agent_in(dialect, window=200_000)
    agent.send(agent.say.user("Fix the build."))
    for _ in range(10):
        whole = agent.send(*agent.round("word " * 800))
    assert agent.host.report_error(None).retry and agent.send().usage.used < whole.usage.used
    after = agent.send(*agent.round("Done."))
    assert after.usage.size == 200_000 and after.text.count("word ") == 8000
