"""What the provider gets."""

import json
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from tests.proxy import rig
from tests.proxy.rig import KEY, SUMMARY, WINDOW
from tests.support.checkers import DIALECTS, extends
from tests.support.host import files_holding, prose, until

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
MARKER = {"cache_control": {"type": "ephemeral"}}


@each_dialect
def test_until_room_is_needed_the_request_is_the_agents_own(proxy, dialect):
    labels = {"labels" if dialect == "gemini" else "metadata": {"user_id": "u"}}
    agent = proxy.agent(dialect, **labels, vendor_field=[1.5, None, 2**70])
    assert agent.send().body == agent.body()
    for tokens in (100, 6000, 100):
        agent.add_round(tokens)
        agent.messages[-1]["vendor"] = {"kept": True}
        assert agent.send().body == agent.body()


def test_the_agents_markers_and_spelling_are_followed_before_and_after_a_compaction(proxy):
    agent = proxy.agent("anthropic")
    for _ in range(20):
        agent.add_round(800)
        marked = json.loads(json.dumps(agent.messages))
        result = marked[-1]["content"][0]
        result |= MARKER | {"content": [{"type": "text", "text": result["content"]}]}
        request = agent.send(marked)
        assert request.messages[-4:] == marked[-4:]
    assert "<conversation-summary" in request.text
    assert proxy.session_of(agent).items == len(agent.messages)


@pytest.mark.parametrize("stream", [False, True])
@each_dialect
def test_the_conversations_own_model_writes_the_summary_from_the_cached_prefix(proxy, dialect, stream):
    agent = proxy.agent(dialect, stream=stream, headers={"x-team": "build"})
    agent.send()
    last = agent.work(800, rounds=30)
    assert SUMMARY in last.text
    assert agent.prompt in last.text
    assert last.tokens < WINDOW
    first = agent.received(summaries=True)[0]
    assert (first.path, first.headers["x-team"], first.headers["authorization"]) == (
        last.path,
        "build",
        f"Bearer {KEY}",
    )
    for name in ("model", "tools", "system", "instructions", "systemInstruction", "stream"):
        assert first.body.get(name) == agent.body().get(name)
    assert first.messages[:-2] == agent.messages[: len(first.messages) - 2]
    requests = [each.messages for each in agent.received()]
    rewrites = sum(not extends(dialect, *pair) for pair in pairwise(requests))
    assert 0 < rewrites <= 2 * proxy.session_of(agent).compactions


def test_no_editor_is_asked_for_the_summary(proxy):
    agent, asked = proxy.agent(), []
    agent.work(800, rounds=4)
    with proxy.editor(complete=lambda params, _: asked.append(params)) as editor:
        compaction = editor.open(proxy.session_of(agent).session_id).compact()
    assert (compaction.summary.text, asked) == (SUMMARY, [])
    assert SUMMARY in agent.work().text


def test_summary_calls_can_be_turned_off(home):
    with (
        rig.provider() as upstream,
        rig.Proxy(home, upstream, "--window", WINDOW, SIDECAR_SUMMARIZER="extractive") as it,
    ):
        agent = it.agent()
        agent.work_until_compacted()
        assert agent.received(summaries=True) == []


def test_a_summary_names_the_recall_tools_only_to_an_agent_that_has_them(proxy):
    tool = {"type": "function", "function": {"name": "mcp__sidecar__recall_search", "parameters": rig.SCHEMA}}
    assert "recall_" not in proxy.agent().work_until_compacted().text
    assert "recall_read" in proxy.agent(tools=[tool]).work_until_compacted().text


@each_dialect
def test_an_overflow_is_mended_before_the_agent_sees_it(home, dialect):
    with rig.provider(6000) as upstream, rig.Proxy(home, upstream, "--window", 100_000) as proxy:
        agent = proxy.agent(dialect, stream=True)
        assert agent.prompt in agent.work(800, rounds=14).text
        assert sum(bool(each.refusal) for each in agent.received()) == 1


@each_dialect
def test_a_pin_reaches_the_provider(proxy, dialect):
    agent = proxy.agent(dialect)
    agent.work()
    with proxy.editor() as editor:
        editor.session(proxy.session_of(agent).session_id).pin("Never touch vendor/.")
    assert "Never touch vendor/." in agent.work().text


@each_dialect
def test_redacted_text_stays_out_although_the_agent_keeps_sending_it(own_proxy, dialect):
    secret, agent = "hunter2-Xq7pL2vT9z", own_proxy.agent(dialect)
    if dialect == "openai-chat":
        agent.messages[0]["content"] += f" The password is {secret}"
    elif dialect == "gemini":
        agent.fields["systemInstruction"]["parts"][0]["text"] += f" The password is {secret}"
    else:
        agent.fields["system" if dialect == "anthropic" else "instructions"] += f" The password is {secret}"
    agent.work(text=secret, rounds=2)
    session_id = own_proxy.session_of(agent).session_id
    with own_proxy.editor() as editor:
        editor.session(session_id).redact(secret)
    assert secret not in agent.send().text
    own_proxy.signal_daemon(9)
    own_proxy.restart()
    assert secret not in agent.work().text
    assert secret not in agent.send(agent.with_question("By the way?"), tools=None).text
    assert secret not in agent.work(text=f"once more: {secret}").text
    assert secret not in agent.send([agent.build.user(f"Write a title for: {secret}")], tools=None).text
    assert list(own_proxy.sessions()) == [session_id]
    agent.messages = agent.messages[: 1 + (dialect == "openai-chat")]
    assert secret not in agent.work(text=secret).text
    assert files_holding(own_proxy.home, secret) == []


def test_an_overflow_is_mended_in_a_prompt_that_follows_an_interrupt(home):
    with rig.provider(6000) as upstream, rig.Proxy(home, upstream, "--window", 100_000) as proxy:
        agent = proxy.agent()
        agent.work(800, rounds=6)
        assert "Stop, and read this" in agent.send(agent.with_question(f"Stop, and read this: {prose(1500)}")).text


@pytest.mark.parametrize("is_known", [True, False])
def test_an_overflow_is_mended_in_a_prompt_that_speaks_of_a_title(home, is_known):
    with rig.provider(6000) as upstream, rig.Proxy(home, upstream, "--window", 100_000) as proxy:
        agent = proxy.agent(tools=None)
        for _ in range(6):
            agent.messages += [*agent.build.reply(prose(800)), agent.build.user("Go on.")]
        if is_known:
            agent.send()
        agent.answer_and_ask(f"Create a component that shows the page title. {prose(1500)}")
        assert "shows the page title" in agent.send().text


def test_a_result_whose_call_the_provider_holds_is_left_alone(own_proxy):
    agent = own_proxy.agent("openai-responses")
    agent.messages += [{"type": "item_reference", "id": "fc_1"}, agent.build.result("call_1", "21 degrees")]
    agent.post()
    assert [each.messages for each in agent.received()] == [agent.messages]
    assert "item_reference pass through unmanaged" in own_proxy.stderr


def test_half_a_character_is_mended(proxy):
    agent = proxy.agent()
    agent.add_round(text="cut \ud83d")
    response = proxy.http.post(proxy.url + "/v1/chat/completions", content=json.dumps(agent.body()))
    assert response.status_code == 200
    assert "cut \ufffd" in proxy.transcript(agent)[-1]["content"]


def test_a_rewind_warns_and_the_agents_next_request_brings_the_messages_back(proxy):
    agent, warnings = proxy.agent(), []
    agent.work(rounds=3)
    with proxy.editor() as editor:
        editor.on("warning", warnings.append)
        editor.session(proxy.session_of(agent).session_id).rewind(before_item=5)
    assert "keeps its own copy" in warnings[0]
    assert agent.work().messages == agent.messages == proxy.transcript(agent)


def test_a_dropped_item_stays_out(proxy):
    agent = proxy.agent()
    agent.work(text="noise")
    with proxy.editor() as editor:
        editor.session(proxy.session_of(agent).session_id).drop([4])
    assert "noise" not in agent.work().text


def test_a_question_on_the_side_costs_no_thinking(proxy):
    agent = proxy.agent("anthropic", model="claude-opus-5-5")
    agent.work(thinking="First this.")
    agent.work(thinking="Then that.")
    agent.messages += agent.build.reply("That is done.", thinking="Finished.")
    agent.send([*agent.messages, agent.build.user("By the way, what time is it?")])
    agent.messages.append(agent.build.user("Now the tests."))
    assert agent.send().messages == agent.messages == proxy.transcript(agent)


def test_no_credential_enters_the_daemon(home):
    token, mcp = "mcp-token-5555", {"type": "mcp", "server_label": "docs", "server_url": "https://docs.example"}
    other = {"server_label": "other", "headers": {"X-Key": f"{token}b"}, "server_url": f"https://x.example/?t={token}"}
    tools = [mcp | {"authorization": token}, mcp | other]
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", WINDOW, OPENAI_API_KEY=KEY) as proxy:
        agent = proxy.agent("openai-responses", tools=tools, metadata={"token": token})
        agent.messages.insert(0, {"type": "additional_tools", "role": "developer", "tools": tools})
        last = agent.work_until_compacted()
        for request in (last, until(lambda: agent.received(summaries=True))[0]):
            assert request.body["tools"] == request.messages[0]["tools"] == tools
        if sys.platform == "linux":
            assert KEY not in Path(f"/proc/{rig.running(home).pid}/environ").read_text()
    for secret in (token, KEY, proxy.url.rpartition("/")[2]):
        assert files_holding(home, secret) == []
