"""`wrap`, with the official SDKs against a strict provider."""

import asyncio
import gc
import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import anthropic
import anyio
import httpx2
import openai
import pydantic
import pytest

from sidecar_client import Client, sidecar_of, wrap
from tests.agents.provider import Provider
from tests.agents.script import SUMMARY, is_summary_call
from tests.agents.streams import Call, Reply, openai_responses
from tests.clients.python import long_task
from tests.clients.python.rig import TALK, WAIT_S, user
from tests.support.places import SIDECAR, isolated_environment

KEY = "key-for-the-test"
LONG = [*TALK, user("Go on.")]
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}}
READ_LOG = {
    "openai-chat": {"type": "function", "function": {"name": "read_log", "parameters": SCHEMA}},
    "anthropic": {"name": "read_log", "input_schema": SCHEMA},
    "openai-responses": {"type": "function", "name": "read_log", "parameters": SCHEMA},
}


class Answer(pydantic.BaseModel):
    done: bool


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """A client of the daemon that these tests share."""
    environment = isolated_environment(tmp_path_factory.mktemp("home"))
    with Client(env=environment) as client:
        client.environment = environment
        yield client
    subprocess.run([SIDECAR, "stop"], env=environment, check=True, capture_output=True)


@pytest.fixture
def wrapped(daemon):
    return partial(wrap, env=daemon.environment)


def answering(request):
    return Reply(SUMMARY if is_summary_call(request) else '{"done": true}')


def serving(model=answering, window=10**6):
    return Provider(socket.create_server(("127.0.0.1", 0)), model, window).running()


def sdk(provider, dialect="openai-chat", *, is_async=False, **more):
    if dialect == "anthropic":
        kind, url = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic, provider.url
    else:
        kind, url = openai.AsyncOpenAI if is_async else openai.OpenAI, f"{provider.url}/v1"
    return kind(base_url=url, api_key=KEY, max_retries=0, **more)


def endpoint(llm, dialect, messages):
    """The SDK's resource, and the arguments of a call."""
    if dialect == "anthropic":
        return llm.messages, {"model": "m", "messages": messages, "max_tokens": 1000, "system": "Be brief."}
    if dialect == "openai-chat":
        return llm.chat.completions, {"model": "m", "messages": messages, "max_tokens": 1000}
    return llm.responses, {"model": "m", "input": messages, "max_output_tokens": 1000, "instructions": "Be brief."}


def chat(llm, messages, **more):
    return llm.chat.completions.create(**{"model": "m", "messages": messages, "max_tokens": 1000} | more)


def said(text):
    return {"role": "assistant", "content": text}


def stored(session):
    return [entry.message for entry in session.transcript()]


def plain_call(resource, arguments):
    return resource.create(**arguments).to_json()


def streamed(resource, arguments):
    with resource.create(**arguments, stream=True) as stream:
        return "".join(each.to_json() for each in stream)


def by_stream_helper(resource, arguments):
    with resource.stream(**arguments) as stream:
        return "".join(each.to_json(warnings=False) for each in stream)


def parsed(resource, arguments):
    name = "output_format" if "system" in arguments else "text_format" if "input" in arguments else "response_format"
    reply = resource.parse(**arguments, **{name: Answer})
    answer = getattr(reply, "parsed_output", None) or getattr(reply, "output_parsed", None)
    return (answer or reply.choices[0].message.parsed).model_dump_json()


def raw_response(resource, arguments):
    response = resource.with_raw_response.create(**arguments)
    assert response.headers["content-type"] == "application/json"
    return response.parse().to_json()


def streaming_response(resource, arguments):
    with resource.with_streaming_response.create(**arguments, stream=True) as response:
        text = "".join(response.iter_lines())
    assert response.elapsed and response.http_version == "HTTP/1.1"
    return text


@pytest.mark.parametrize("way", [plain_call, streamed, by_stream_helper, parsed, raw_response, streaming_response])
@pytest.mark.parametrize("dialect", READ_LOG)
def test_every_way_to_call_recovers_from_an_overflow(wrapped, dialect, way):
    with serving(window=3500) as provider, wrapped(sdk(provider, dialect), context_window=100_000) as llm:
        assert "done" in way(*endpoint(llm, dialect, LONG))
        status = sidecar_of(llm).session.status()
    refused, *_, accepted = provider.requests
    assert refused.refusal and not accepted.refusal and SUMMARY in accepted.text and "Go on." in accepted.text
    assert status.items == len(LONG) and {each.summarizer for each in status.summaries} == {"client"}
    assert all(KEY in str(each.headers) for each in provider.requests)


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("dialect", READ_LOG)
async def test_the_same_with_an_async_client(wrapped, dialect):
    with serving(window=3500) as provider:
        async with wrapped(sdk(provider, dialect, is_async=True), context_window=100_000) as llm:
            resource, arguments = endpoint(llm, dialect, LONG)
            async with resource.stream(**arguments) as stream:
                assert "done" in "".join([each.to_json(warnings=False) async for each in stream])
            assert "done" in (await resource.create(**arguments)).to_json()
    assert [bool(each.refusal) for each in provider.requests].count(True) == 1
    assert SUMMARY in provider.requests[-1].text


def agent(llm, dialect, read_log=long_task.read_log):
    sidecar, messages = sidecar_of(llm), [user(long_task.TASK)]
    tools = [READ_LOG[dialect], *sidecar.recall_tools(dialect)]
    while True:
        resource, arguments = endpoint(llm, dialect, messages)
        reply = resource.create(**arguments, tools=tools)
        if dialect == "openai-chat":
            messages.append(message := reply.choices[0].message)
            calls = [(each.id, each.function.name, each.function.arguments) for each in message.tool_calls or ()]
        elif dialect == "anthropic":
            messages.append(said(reply.content))
            calls = [(each.id, each.name, json.dumps(each.input)) for each in reply.content if each.type == "tool_use"]
        else:
            messages += reply.output
            calls = [(each.call_id, each.name, each.arguments) for each in reply.output if each.type == "function_call"]
        if not calls:
            return messages
        [(call_id, name, given)] = calls
        result = sidecar.recall(call_id, name, given) or read_log(**json.loads(given))
        messages.append(
            {
                "openai-chat": {"role": "tool", "tool_call_id": call_id, "content": result},
                "anthropic": user([{"type": "tool_result", "tool_use_id": call_id, "content": result}]),
                "openai-responses": {"type": "function_call_output", "call_id": call_id, "output": result},
            }[dialect]
        )


@pytest.mark.parametrize("dialect", READ_LOG)
def test_a_long_task_goes_through_two_compactions_and_a_recall(wrapped, dialect):
    with (
        serving(long_task.model(), long_task.WINDOW) as provider,
        wrapped(sdk(provider, dialect), context_window=long_task.WINDOW) as llm,
    ):
        agent(llm, dialect)
        sidecar = sidecar_of(llm)
        assert sidecar.recall_tools(dialect) == sidecar.session.recall_tools()
    long_task.check(provider, overflows=0)


def test_a_request_that_fits_goes_as_it_would_have_and_the_users_client_is_unchanged(wrapped):
    sent = []
    http = httpx2.Client(headers={"x-team": "a"}, event_hooks={"request": [sent.append]})
    with serving(window=3500) as provider, sdk(provider, http_client=http, timeout=77) as own:
        with wrapped(own, context_window=100_000) as llm:
            for each in (own, llm):
                chat(each, [user("Héllo.")], temperature=0.5)
            assert type(llm) is type(own)
        assert llm.is_closed() and not own.is_closed()
        with pytest.raises(openai.BadRequestError, match="maximum context length"):
            chat(own, LONG)
    before, after = ((each.url, each.headers.raw, each.content, each.extensions) for each in sent[:2])
    assert before == after


@pytest.mark.parametrize("way", [plain_call, streamed])
@pytest.mark.parametrize("dialect", READ_LOG)
def test_usage_corrects_the_count(wrapped, dialect, way):
    with serving() as provider, wrapped(sdk(provider, dialect), context_window=100_000) as llm:
        way(*endpoint(llm, dialect, LONG))
        assert sidecar_of(llm).session.status().usage.used == pytest.approx(provider.requests[0].tokens, abs=2)


def test_an_overflow_inside_a_compressed_stream_is_mended_unseen(wrapped):
    whole, events = openai_responses(Reply("Done."), 1, "m", 900, 2)
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}
    failure = f"data: {json.dumps({'type': 'response.failed', 'response': whole | {'error': error}})}\n\n"
    streams = iter([[events[0], failure], events])

    def answer(_request):
        headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
        return httpx2.Response(200, headers=headers, content=iter([gzip.compress("".join(next(streams)).encode())]))

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    own = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key=KEY, http_client=http)
    with wrapped(own, context_window=100_000, options={"summarizer": "extractive"}) as llm:
        kinds = [each.type for each in llm.responses.create(model="m", input=LONG, stream=True)]
    assert len(kinds) == len(events) and kinds[-1] == "response.completed"


def test_an_error_that_cannot_be_mended_is_the_sdks_own(wrapped):
    with serving() as provider, wrapped(sdk(provider, "anthropic"), context_window=100_000) as llm:
        provider.objection = lambda _: (401, {"error": {"message": "No such key."}})
        for way in (plain_call, streamed):
            with pytest.raises(anthropic.AuthenticationError, match="No such key"):
                way(*endpoint(llm, "anthropic", LONG))
    assert len(provider.requests) == 2


def test_conversations_that_open_alike_get_a_session_each_and_recall_only_their_own(wrapped):
    names, together = ["ann", "bob", "cy"], threading.Barrier(3)

    def model(request):
        [name] = [each for each in names if f"I am {each}" in request.text] or [None]
        return Reply("Who?", name and Call(f"call_{name}", "recall_search", {"query": "I am"}))

    def talk(name):
        messages = [user("Hello.")]
        for _ in range(2):
            together.wait(WAIT_S)
            messages += [reply := chat(llm, messages).choices[0].message, user(f"I am {name}.")]
        together.wait(WAIT_S)
        return sidecar_of(llm).recall(reply.tool_calls[0].id, "recall_search", {"query": "I am"})

    with serving(model) as provider, wrapped(sdk(provider), context_window=100_000) as llm:
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(talk, names))
        assert "cannot be read" in sidecar_of(llm).recall("call_other", "recall_search", {"query": "I am"})
    assert [[each for each in names if f"am {each}" in text] for text in found] == [[each] for each in names]


def test_an_edit_stays_in_its_session_and_going_back_forks_it(wrapped):
    start, ids = [user("One."), said("Yes."), user("Two.")], []
    with serving() as provider, wrapped(sdk(provider), context_window=100_000) as llm:
        for messages in (start, [*start[:2], user("Deux.")], [*start, said("No."), user("Three.")], start):
            chat(llm, messages)
            ids.append(sidecar_of(llm).session.id)
            assert stored(sidecar_of(llm).session) == messages == provider.requests[-1].messages
    assert ids[0] == ids[1] == ids[2] != ids[3]


def test_many_conversations_with_one_opening_and_a_clock_get_a_session_each(wrapped):
    talks, ids = [[said("How can I help?"), user("Hi.")] for _ in range(10)], set()
    with serving() as provider, wrapped(sdk(provider), context_window=100_000) as llm:
        for minute, talk in enumerate(talks * 3):
            chat(llm, [{"role": "system", "content": f"It is 12:{minute}."}, *talk])
            talk += [said(f"It is 12:{minute}."), user("And now?")]
            ids.add(sidecar_of(llm).session.id)
    assert len(ids) == len(talks)


def test_a_common_greeting_does_not_join_two_conversations(wrapped):
    with serving() as provider, wrapped(sdk(provider), context_window=100_000) as llm:
        chat(llm, [said("How can I help?"), user("I am Ann.")])
        sidecar_of(llm).session.pin("Ann's card ends in 4111.")
        chat(llm, [said("How can I help?"), user("I am Bob.")])
    assert "Ann" not in provider.requests[-1].text


def test_a_named_session_goes_on_in_another_dialect(wrapped, daemon):
    with serving(window=3000) as provider:
        for dialect in ("openai-chat", "anthropic"):
            with wrapped(sdk(provider, dialect), "switched", context_window=100_000) as llm:
                plain_call(*endpoint(llm, dialect, [*TALK * 3, user("Go on.")]))
    assert [row.dialect for row in daemon.sessions(parent_id="switched")] == ["anthropic"]


@pytest.mark.parametrize("kept", [slice(1), slice(2, None)], ids=["first answer again", "oldest turn dropped"])
def test_redacted_text_stays_out_of_a_session_that_begins_anew(wrapped, kept):
    messages = [user("The password is hunter2."), said("Yes."), user("Try hunter2."), said("No."), user("Why?")]
    with serving() as provider, wrapped(sdk(provider), context_window=100_000) as llm:
        chat(llm, messages)
        sidecar_of(llm).session.redact("hunter2")
        chat(llm, messages[kept])
    assert ["hunter2" in each.text for each in provider.requests] == [True, False]


def test_a_header_names_the_session_of_one_call_and_is_not_sent(wrapped, daemon):
    with serving() as provider, wrapped(sdk(provider), "usual", context_window=100_000) as llm:
        chat(llm, [user("One.")])
        chat(llm.with_options(default_headers={"sidecar-session": "other"}), [user("Two.")])
        chat(llm, [user("Three.")], extra_headers={"sidecar-session": "../ann@example.com"})
        assert stored(sidecar_of(llm).session) == [user("Three.")]
    assert [stored(daemon.session(each)) for each in ("usual", "other")] == [[user("One.")], [user("Two.")]]
    assert not any("sidecar-session" in each.headers for each in provider.requests)


def test_it_reconnects_and_may_then_edit_its_last_message(shared_daemon, caplog):
    start = [user("One."), said("Yes.")]
    with serving() as provider:
        for options in ({"passthrough": False}, None):
            with wrap(sdk(provider), "s", context_window=100_000, options=options) as llm:
                chat(llm, [*start, user("Two.")] if options else [*start, user("From another process.")])
                shared_daemon()
                chat(llm, [*start, user("Deux.")])
                assert stored(sidecar_of(llm).session) == [*start, user("Deux.")]
    assert "without the daemon" not in caplog.text


def test_a_deleted_session_begins_again(wrapped, daemon):
    with serving() as provider, wrapped(sdk(provider), "deleted", context_window=100_000) as llm:
        chat(llm, [user("One.")])
        daemon.session("deleted").delete()
        chat(llm, [user("Two.")])
    assert stored(daemon.session("deleted")) == [user("Two.")]


def test_redacted_text_stays_out_even_of_a_count_or_a_request_that_the_daemon_refuses(wrapped, caplog):
    messages = [user("The password is hunter2."), said("Yes."), user("Go on.")]
    with serving() as provider, wrapped(sdk(provider, "anthropic"), context_window=4000) as llm:
        plain_call(*endpoint(llm, "anthropic", messages))
        sidecar_of(llm).session.redact("hunter2")
        llm.messages.count_tokens(model="m", messages=messages, system="Be brief.")
        plain_call(*endpoint(llm, "anthropic", [*messages, said("Yes."), user("Far too long. " * 2000)]))
    assert ["hunter2" in each.text for each in provider.requests] == [True, False, False]
    assert "goes on without the daemon" in caplog.text


def test_credentials_reach_the_summary_call_and_are_never_stored(wrapped, daemon):
    tool = {"type": "mcp", "server_label": "a", "server_url": "http://127.0.0.1/mcp", "authorization": "hunter2"}
    with serving() as provider, wrapped(sdk(provider), "keys", context_window=100_000) as llm:
        llm.responses.create(model="m", input=LONG, tools=[tool], store=False)
        assert sidecar_of(llm).session.compact(on_failure="fail").summary.text == SUMMARY
    assert [(each.tools, each.body["store"]) for each in provider.requests] == [([tool], False)] * 2
    log = Path(daemon.environment["SIDECAR_HOME"], "sessions/keys/updates.jsonl").read_text()
    assert "Go on." in log and "hunter2" not in log and KEY not in log


def test_a_summary_outlives_the_event_loop_of_its_turn(wrapped):
    with serving() as provider, ThreadPoolExecutor(1) as pool:
        http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0))
        llm = wrapped(sdk(provider, is_async=True, http_client=http), context_window=100_000)
        sidecar, begun = sidecar_of(llm), threading.Event()
        asyncio.run(chat(llm, LONG))
        sidecar.client.on("session/compaction", lambda _: begun.set())
        compacting = pool.submit(sidecar.session.compact, on_failure="fail")
        assert begun.wait(WAIT_S)

        async def next_turn():
            await chat(llm, LONG)
            return await anyio.to_thread.run_sync(compacting.result)

        assert asyncio.run(next_turn()).summary.text == SUMMARY


def test_a_summary_that_its_loop_cuts_off_is_made_again_quietly(wrapped, caplog):
    asked, may_answer = threading.Event(), threading.Event()

    def model(request):
        if is_summary_call(request):
            asked.set()
            assert may_answer.wait(WAIT_S)
        return answering(request)

    async def turn(until):
        await chat(llm, LONG)
        return await anyio.to_thread.run_sync(until)

    def compaction_is_asked():
        compacting.append(pool.submit(sidecar_of(llm).session.compact, on_failure="fail"))
        return asked.wait(WAIT_S)

    with serving(model) as provider, ThreadPoolExecutor(1) as pool:
        http = httpx2.AsyncClient(limits=httpx2.Limits(max_keepalive_connections=0))
        llm, compacting = wrapped(sdk(provider, is_async=True, http_client=http), context_window=100_000), []
        assert asyncio.run(turn(compaction_is_asked))
        may_answer.set()
        assert asyncio.run(turn(compacting[0].result)).summary.text == SUMMARY
    assert "unhandled exception" not in caplog.text


def test_what_holds_no_whole_conversation_passes_as_it_is(wrapped, caplog):
    with serving() as provider, wrapped(sdk(provider)) as llm:
        llm.responses.create(model="m", input=[user("One.")], previous_response_id="resp_1")
        with pytest.raises(openai.NotFoundError):
            llm.models.list()
        with pytest.raises(LookupError):
            sidecar_of(llm).session  # noqa: B018
    assert len(provider.requests) == 2 and "previous_response_id" in caplog.text


def test_the_window_is_looked_up_or_asked_for(wrapped, caplog):
    with serving() as provider, wrapped(sdk(provider)) as llm:
        chat(llm, LONG, model="gpt-4o")
        assert sidecar_of(llm).session.model.context_window == 128_000 and caplog.text == ""
        chat(llm, LONG)
    assert "Give context_window" in caplog.text


def test_a_client_that_is_dropped_ends_its_connection(wrapped):
    with serving() as provider:
        llm = wrapped(sdk(provider), context_window=100_000)
        chat(llm, LONG)
    dispatcher = sidecar_of(llm).client._dispatcher
    del llm
    gc.collect()
    dispatcher.join(WAIT_S)
    assert not dispatcher.is_alive()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_gets_a_connection_of_its_own(daemon):
    program = """
import openai, os, sys
from sidecar_client import wrap
llm = wrap(openai.OpenAI(base_url=sys.argv[1], api_key="none"), context_window=100_000)
name = "parent" if os.fork() and os.wait() else "child"
messages = [{"role": "user", "content": name}]
llm.chat.completions.create(model="m", messages=messages, extra_headers={"sidecar-session": name})
"""
    with serving() as provider:
        subprocess.run([sys.executable, "-c", program, provider.url], env=daemon.environment, check=True, timeout=200)
    assert [stored(daemon.session(name)) for name in ("child", "parent")] == [[user("child")], [user("parent")]]


def test_a_signed_request_passes_as_it_is(wrapped, caplog):
    signed = {"Authorization": "AWS4-HMAC-SHA256 Signature=0"}
    with serving() as provider, wrapped(sdk(provider), context_window=3500) as llm:
        chat(llm, LONG, extra_headers=signed)
    assert [each.messages for each in provider.requests] == [LONG] and "AWS signs" in caplog.text


def test_wrong_arguments_are_named():
    own = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key=KEY)
    with pytest.raises(TypeError, match="not a Chat"):
        wrap(own.chat)
    with pytest.raises(ValueError, match="context_window"):
        wrap(own, context_window="128k")
    with pytest.raises(ValueError, match="trigger_percent"):
        wrap(own, options={"trigger_percent": 50})
    with pytest.raises(TypeError, match="not wrapped"):
        sidecar_of(own)
