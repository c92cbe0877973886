"""`send` and the ready-made `complete` callbacks, with the official SDKs."""

import anthropic
import openai
import pytest

from sidecar_client import AsyncClient, Client, Model, RevisionConflict, async_completer, completer
from sidecar_protocol import CompleteParams
from tests.clients.python.provider import SUMMARY, Provider
from tests.clients.python.rig import NEW, TALK, user

SYSTEM = {"openai-chat": "system", "anthropic": "system", "openai-responses": "instructions"}
DIALECTS = tuple(SYSTEM)
LONG = [*TALK, user("Go on.")]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_overflow_is_recovered_from(client, dialect):
    with Provider(["Done."], window=3000) as provider:
        session = client.open(dialect=dialect, model=Model("m", 100_000, 100))
        reply = session.send(provider.create(dialect), LONG, **{SYSTEM[dialect]: "Be brief."}, reminder="Hurry.")
    [request] = provider.requests
    assert "Done." in reply.model_dump_json(warnings=False) and len(provider.overflows) == 1
    assert all(text in str(request) for text in ("Be brief.", "Go on.", "Hurry.")) and request["model"] == "m"
    assert session.status().items == len(LONG)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_hosts_model_writes_the_summary_from_the_same_request(dialect):
    with Provider(["Done."]) as provider, Client(private=True, complete=completer(provider.create(dialect))) as client:
        session = client.open(dialect=dialect, model=NEW["model"])
        tools = session.recall_tools()
        session.send(provider.create(dialect), LONG, tools=iter(tools), metadata={"user_id": "u"})
        assert session.compact(on_failure="fail").summary.text == SUMMARY
    [request], [summary] = provider.requests, provider.summaries
    assert request["tools"] == summary["tools"] == tools and summary["metadata"] == {"user_id": "u"}


def test_a_gemini_session_recalls_and_says_how_to_send(client):
    session = client.open(dialect="gemini", model=NEW["model"])
    session.append([{"role": "user", "parts": [{"text": "The key is under the stair."}]}])
    assert "under the stair" in session.recall("recall_search", {"query": "stair"}) and session.recall("ls") is None
    with pytest.raises(ValueError, match="Call `prepare` and `report`"):
        session.send(print)


@pytest.mark.anyio
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_the_same_with_the_async_sdks(dialect):
    with Provider(["Done."], window=4000) as provider:
        create = provider.create(dialect, is_async=True)
        async with AsyncClient(private=True, complete=async_completer(create)) as client:
            session = await client.open(dialect=dialect, model=Model("m", 100_000, 500))
            await session.send(create, LONG)
            summaries = (await session.status()).summaries
    assert provider.overflows and len(provider.requests) == 1
    assert {summary.summarizer for summary in summaries} == {"client"}


def test_reported_usage_corrects_the_count(client):
    session = client.open(**NEW)
    counted = int(session.prepare(LONG).usage.used * 1.2)
    session.send(lambda **_: {"usage": {"prompt_tokens": counted}}, LONG)
    assert session.status().usage.used == pytest.approx(counted, abs=2)


@pytest.mark.parametrize(
    ("dialect", "window", "error"),
    [("anthropic", 10**6, anthropic.AuthenticationError), ("openai-chat", 5, openai.BadRequestError)],
)
def test_an_error_that_no_smaller_request_helps_is_raised(client, dialect, window, error):
    with Provider([], window) as provider, pytest.raises(error):
        client.open(dialect=dialect, model=NEW["model"]).send(provider.create(dialect), [user("Hello.")])


def test_a_failed_report_does_not_cost_the_reply(client, caplog):
    def create(**_):
        client.close()
        return {"usage": {"prompt_tokens": 9}}

    assert client.open(**NEW).send(create, [user("a")]) == {"usage": {"prompt_tokens": 9}}
    assert "not reported" in caplog.text


def test_headers_are_passed_on_but_never_stored(client, home):
    client.open("s", **NEW)
    given = {"extra_headers": {"Authorization": "hunter2"}, "temperature": 0.125}
    sent = client.session("s").send(dict, [user("a")], **given, tools=openai.omit, seed=openai.NOT_GIVEN)
    assert sent == given | {"model": "m", "messages": [user("a")]}
    log = (home / "sessions/s/updates.jsonl").read_text()
    assert "0.125" in log and "hunter2" not in log


def chat(ending, **message):
    return "openai-chat", {"choices": [{"finish_reason": ending, "message": {"content": "a"} | message}]}


def claude(ending, *blocks):
    return "anthropic", {"stop_reason": ending, "content": [{"type": "text", "text": "a"}, *blocks]}


def responses(status, *items, **more):
    message = {"type": "message", "content": [{"type": "output_text", "text": "a"}]}
    return "openai-responses", {"status": status, "output": [*items, message], **more}


@pytest.mark.parametrize(
    ("case", "stop_reason"),
    [
        (chat("stop"), "stop"),
        (chat("length"), "length"),
        (chat("stop", tool_calls=[{}]), "other"),
        (chat("content_filter"), "other"),
        (claude("end_turn", {"type": "thinking", "thinking": "b"}), "stop"),
        (claude("max_tokens"), "length"),
        (claude("refusal"), "other"),
        (claude("tool_use", {"type": "tool_use"}), "other"),
        (responses("completed", {"type": "reasoning"}), "stop"),
        (responses("incomplete", incomplete_details={"reason": "max_output_tokens"}), "length"),
        (responses("completed", {"type": "function_call"}), "other"),
    ],
)
def test_a_completer_reads_how_the_answer_ended(case, stop_reason):
    dialect, reply = case
    result = completer(lambda **_: reply)(CompleteParams("s", dialect, "m", [], 10), None)
    assert (result.text, result.stop_reason) == ("a", stop_reason)


@pytest.mark.parametrize(("cap", "name"), [(None, "max_completion_tokens"), ("max_tokens", "max_tokens")])
def test_a_completer_caps_the_answer(cap, name):
    sent = {}
    complete = completer(lambda **request: sent.update(request) or chat("stop")[1], cap=cap)
    complete(CompleteParams("s", "openai-chat", "m", [], 10), None)
    assert sent == {"model": "m", "messages": [], name: 10}


@pytest.mark.parametrize("summarizes_with_beta", [True, False])
def test_a_summary_call_sends_the_sdks_arguments_as_the_sdk_does(summarizes_with_beta):
    with Provider(["Done."], extra_fields=["route"]) as provider:
        sdk = provider.sdk("anthropic")
        complete = completer((sdk.beta if summarizes_with_beta else sdk).messages.create)
        with Client(private=True, complete=complete) as client:
            session = client.open(dialect="anthropic", model=NEW["model"])
            arguments = {"betas": ["a", "b"], "extra_body": {"route": "eu"}, "context_management": {"edits": []}}
            session.send(
                sdk.beta.messages.create, LONG, tools=session.recall_tools(), tool_choice={"type": "any"}, **arguments
            )
            assert session.compact(on_failure="fail").summary.text == SUMMARY
    [summary] = provider.summaries
    assert (summary["route"], summary["context_management"]) == ("eu", {"edits": []}) and "tool_choice" not in summary
    assert [each["anthropic-beta"] for each in provider.headers] == ["a,b", "a,b"]


def test_openais_betas_have_a_header_of_their_own():
    settings = {"betas": ["responses_multi_agent=v1"]}
    with Provider() as provider:
        params = CompleteParams("s", "openai-responses", "m", [user("Summarize.")], 100, settings=settings)
        assert completer(provider.create("openai-responses"))(params, None).text == SUMMARY
    assert provider.headers[0]["openai-beta"] == "responses_multi_agent=v1"


@pytest.mark.parametrize("name", ["usage_metadata", "prompt_eval_count"])
def test_the_usage_of_other_sdks_is_found(client, name):
    session = client.open(**NEW)
    counted = int(session.prepare(LONG).usage.used * 1.2)
    session.send(lambda **_: {name: {"prompt_token_count": counted} if name == "usage_metadata" else counted}, LONG)
    assert session.status().usage.used == pytest.approx(counted, abs=2)


def test_the_expected_revision_gets_past_another_clients_change(shared_daemon):
    with Provider(["Done."], window=3000) as provider, Client() as one, Client() as other:
        session = one.open("s", dialect="openai-chat", model=Model("m", 100_000, 100))
        other.session("s").append([user("From another window.")])
        with pytest.raises(RevisionConflict) as conflict:
            session.send(provider.create("openai-chat"), LONG)
        session.send(provider.create("openai-chat"), LONG, expected_revision=conflict.value.data.revision)
        assert [entry.message for entry in session.transcript()] == LONG
    assert len(provider.overflows) == len(provider.requests) == 1


def test_a_session_knows_its_model(client):
    assert client.open("s", **NEW).model == client.open("s").model == NEW["model"]
