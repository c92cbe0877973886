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


def test_a_summary_that_is_refused_without_a_reason_leaves():
    host = working("openai-chat", keep_recent=1)
    for _ in range(30):
        host.round("word " * 2000)
    host.pin("Use tabs.")
    host.compact()
    converse(host, lambda request: "<conversation-summary" in request.text and "Invalid request.")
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


def content_filter(request):
    return "BADWORD" in request.text and "Content Exists Risk"


def with_word_in(dialect, *places, **options):
    """Two turns and the start of a third. Each of its texts is the name of its place, and some have the word too."""
    host = Host(dialect, 200_000, **options)

    def text(place):
        return f"<{place}>" + " BADWORD" * (place in places)

    host.user(f"<user_instructions>Use tabs.</user_instructions>\n{text('old task')}")
    for age in ("old", "new"):
        host.reply(text(f"{age} reply"), [(age, "write", {"content": text(f"{age} call")})], text(f"{age} thought"))
        host.result(age, text(f"{age} result"))
        host.user(text(f"{age} message"))
    host.user(text("latest"))
    return host


@every_dialect
@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize(
    ("places", "staying"),
    [
        (["new result"], ["new message", "new call", "old result"]),
        (["new message"], ["new result", "new reply", "old message"]),
        (["new reply"], ["new result", "new message", "old reply"]),
        (["new call"], ["new result", "new message", "old call"]),
        (["new call", "new result"], ["old call", "old result"]),
        (["old thought"], ["old reply", "new result"]),
        (["old result"], ["old call", "old task", "new reply"]),
        (["old call"], ["old task", "old message"]),
        (["old reply", "new result"], ["old task", "old message"]),
        (["old task"], []),
    ],
    ids=", ".join,
)
def test_what_a_content_filter_refuses_leaves_wherever_it_is(dialect, passthrough, places, staying):
    host = with_word_in(dialect, *places, passthrough=passthrough)
    _, (warning,) = converse(host, content_filter, system="Be brief.")
    assert "goes on without" in warning and not content_filter(host.last)
    assert all(text in host.last.text for text in ("Be brief.", "Use tabs.", "<latest>", *staying))
    host.round("More")
    assert converse(host, content_filter) == (1, [])


@every_dialect
def test_a_filtered_latest_message_stays_until_the_user_does_as_advised(dialect):
    host = with_word_in(dialect, "latest")
    before = host.prepare().text
    _, (warning,) = converse(host, content_filter)
    assert "again in other words" in warning and host.prepare().text == before
    host.user("Never mind.")
    converse(host, content_filter)
    assert not content_filter(host.last) and "old message" in host.last.text


@every_dialect
@pytest.mark.parametrize("kept", ["rule file", "pin", "steer"])
def test_a_filter_takes_no_rule_file_pin_or_new_steer(dialect, kept):
    host = with_word_in(dialect, *["old task"] * (kept == "pin"))
    host.round("More")
    if kept == "pin":
        host.pin(1)
    else:
        host.user("BADWORD", **({"steer": True} if kept == "steer" else {"synthetic": "project_instructions"}))
    before = host.prepare().text
    _, (warning,) = converse(host, content_filter)
    assert "no change to the history helped" in warning and host.prepare().text == before


@pytest.mark.parametrize("also_in_reply", [False, True])
def test_a_filtered_summary_does_not_return_with_the_next_compaction(also_in_reply):
    host = Host("openai-chat", 200_000, keep_recent=1)
    for task in ("Say BADWORD.", "Go on."):
        host.user(task)
        for _ in range(15):
            host.round("word " * 2000)
    host.pin("Use tabs.")
    host.compact()
    host.reply("BADWORD" if also_in_reply else "Done.")
    host.user("Next.")
    assert len(converse(host, content_filter)[1]) == 1 and "Use tabs." in host.last.text
    for _ in range(30):
        host.round("word " * 2000)
    assert host.compact() and converse(host, content_filter) == (1, [])


@every_dialect
@pytest.mark.parametrize("error", ["Content Exists Risk", "messages.1 input[1] contents[1]: Content Exists Risk"])
def test_the_history_returns_after_a_filter_that_passes(dialect, error):
    host = with_word_in(dialect)
    converse(host, lambda _: None)
    before = host.last.text
    _, (warning,) = converse(host, lambda request: "<old task>" in request.text and error)
    assert "this once" in warning and host.prepare().text == before


@pytest.mark.parametrize("error", ["Invalid request.", "Output blocked by content filtering policy"])
def test_only_a_filter_of_the_request_costs_the_older_messages(error):
    host = with_word_in("anthropic")
    assert "no change" in converse(host, lambda request: "<old task>" in request.text and error)[1][0]


@pytest.mark.parametrize("error", ["Content Exists Risk", "Could not process image"])
def test_a_remedy_that_does_not_help_is_not_announced(error):
    _, (warning,) = converse(working("openai-chat"), lambda _: error)
    assert "no change to the history helped" in warning


@pytest.mark.parametrize("name", ["get_account", "check_quota", "getTemperature", "mcp__api__rate-limit"])
def test_a_tools_name_in_an_error_does_not_stop_the_healing(name):
    host = working("openai-chat")
    host.reply(calls=[("c", name, {})])
    host.result("c", "Fine")
    error = f"The call of {name} has invalid arguments."
    assert converse(host, lambda request: f'"{name}"' in request.text and error)[0] == 2


@pytest.mark.parametrize(
    ("passthrough", "at", "advice"),
    [
        (False, 4, "`sidecar rewind s --before-item 5`"),
        (True, 4, "`sidecar show s 5` prints. Go back to before it in the agent"),
        (False, 0, "holds system text or a rule file"),
        (False, 1, "`sidecar unpin s --item 2`"),
        (False, 99, "`sidecar rewind s --to-turn N`"),
        (True, 99, "before the refusals began in the agent"),
    ],
)
def test_the_advice_fits_the_item_and_the_host(passthrough, at, advice):
    host = Host("openai-chat", passthrough=passthrough)
    host.append(host.say.system("Be brief."))
    host.pin(host.user("Fix the build."))
    host.round("Done.")
    host.user("Go on.")
    _, (warning,) = converse(host, lambda _: f"messages.{at}: invalid")
    assert advice in warning


@pytest.mark.parametrize("was_accepted", [False, True])
def test_a_filter_behind_a_vague_refusal_is_healed_too(was_accepted):
    host = working("anthropic")
    if was_accepted:
        converse(host, lambda _: None)
    host.round("BADWORD")
    converse(host, lambda request: "Invalid request." if GOOD in request.text else content_filter(request))
    assert GOOD not in host.last.text and not content_filter(host.last) and "First result" in host.last.text


def test_an_image_that_the_provider_cannot_download_leaves():
    host, url = working("openai-chat"), "https://cdn.example.test/account/a.png"
    host.append(host.say.user([host.say.text_part("See."), {"type": "image_url", "image_url": {"url": url}}]))
    _, (warning,) = converse(host, lambda request: url in request.text and f"Timeout while downloading {url}.")
    assert "goes on without" in warning and GOOD in host.last.text
