"""What is no step of the conversation goes out as it came, and outlives compactions."""

import pytest

from sidecar.engine.repair import FILLER
from tests.support.checkers import BindingModel, extends, unmarked
from tests.support.checkers.blocks import listed
from tests.support.core import prose

RESPONSES = "openai-responses"
TOOL = {"type": "function", "name": "deploy", "description": prose(200), "parameters": {}}
TOOLS = {"type": "additional_tools", "role": "developer", "tools": [TOOL]}
COMPACTION = {"type": "compaction", "content": "What went before.", "signature": "c2ln"}
ADDITION = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "deploy"}}
REFERENCE = {"type": "tool_reference", "tool_name": "deploy"}


def effort(level):
    return {"role": "system", "content": [], "output_config": {"effort": level}}


def agent_message(author, recipient, secret):
    content = [{"type": "input_text", "text": "Payload:"}, {"type": "encrypted_content", "encrypted_content": secret}]
    return {"type": "agent_message", "author": author, "recipient": recipient, "content": content}


def blocks(request):
    return [block for message in unmarked(request.messages) for block in listed(message["content"])]


def test_leading_tools_are_sent_once_and_first(agent_in):
    agent = agent_in(RESPONSES)
    opening = [TOOLS, agent.say.system("Be brief."), agent.say.user("Fix it.")]
    assert [agent.send(*opening).messages, agent.send().messages, agent.send().messages] == [opening] * 3
    messages = agent.outgrow(3).messages
    assert messages[:2] == opening[:2] and messages.count(TOOLS) == 1


@pytest.mark.parametrize(
    "item",
    [
        TOOLS,
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAAB"},
        {"type": "configuration_update", "reasoning": {"effort": "high"}},
        {"type": "tool_search_output", "execution": "server", "call_id": None, "tools": [TOOL]},
        {"type": "mcp_list_tools", "id": "mcpl_1", "server_label": "docs", "tools": []},
        {"type": "not_invented_yet", "id": "x_1", "call_id": "none", "value": 1},
        {"type": "message", "role": "developer", "content": [{"type": "not_invented_yet"}]},
    ],
    ids=lambda item: item["type"],
)
def test_an_item_that_is_no_step_outlives_compactions(agent_in, item):
    agent = agent_in(RESPONSES)
    agent.send(agent.say.user("Fix it."), *agent.say.reply("Looking.", thinking="Hm."), item)
    agent.send(agent.say.user("And the docs."))
    assert agent.outgrow(3).messages.count(item) == 1


def test_of_two_updates_of_one_setting_the_newer_stays(agent_in):
    agent = agent_in(RESPONSES)
    settings = [
        {"reasoning": {"effort": "low"}},
        {"text": {"format": {"type": "text"}}},
        {"reasoning": {"effort": "high"}},
    ]
    updates = [{"type": "configuration_update"} | each for each in settings]
    agent.send(agent.say.user("Fix it."), *(message for each in updates for message in (*agent.round("ok"), each)))
    assert [each for each in agent.outgrow().messages if each in updates] == updates[1:]


@pytest.mark.parametrize("pruning", ["stable", "classic"])
def test_tools_that_a_search_loaded_stay_with_their_call(agent_in, pruning):
    agent = agent_in(RESPONSES, pruning=pruning, prune_gain_percent=1, prune_trim_chars=100, prune_keep_turns=0)
    call = {"type": "tool_search_call", "call_id": "s1", "execution": "client", "arguments": {"query": "deploy"}}
    output = {"type": "tool_search_output", "call_id": "s1", "execution": "client", "tools": [TOOL]}
    agent.send(agent.say.user("Fix it."), *agent.say.reply(thinking="Hm."), call | {"id": "ts_1"}, output)
    assert [each for each in agent.outgrow(3).messages if each.get("call_id") == "s1"] == [call, output]


def test_a_task_from_another_agent_is_the_task_and_a_report_is_not(agent_in):
    agent, task = agent_in(RESPONSES), agent_message("/root", "/root/a", "gAAAAtask")
    agent.send(agent.say.user("The parent's task."), *agent.round("spawned"), task)
    agent.send(*agent.round("spawned"), report := agent_message("/root/a/b", "/root/a", "gAAAAreport"))
    messages = agent.outgrow(2).messages
    assert agent.host.history.turns == 2 and messages.count(task) == 1 and report not in messages
    assert agent.say.user("The parent's task.") not in messages
    agent.send(agent_message("/root", "/root/a", "gAAAAmore"))
    assert agent.outgrow(2).messages.count(task) == 1


def test_an_async_call_stays_open_until_its_output_comes(agent_in):
    agent = agent_in(RESPONSES)
    call = agent.say.reply(calls=[("slow", "build", {})])[0] | {"async": True}
    assert agent.send(agent.say.user("Fix it."), call, *agent.round("ok")).messages == agent.array
    agent.outgrow(2)
    before = agent.send(*agent.say.reply("Waiting."), agent.say.user("Is it built?"))
    after = agent.send(output := agent.say.result("slow", "Built."))
    assert call in before.messages and "unknown" not in before.text
    assert after.messages == [*before.messages, output] and after.rewrite is None


@pytest.mark.parametrize(
    "message",
    [
        effort("high"),
        {"role": "system", "content": [ADDITION]},
        {
            "role": "system",
            "content": [{"type": "text", "text": "No more deploys."}, ADDITION | {"type": "tool_removal"}],
        },
        {"role": "system", "content": "The environment.", "output_config": {"effort": "low"}},
        {"role": "system", "content": "Be brief.", "not_invented_yet": 1},
    ],
)
def test_a_system_message_that_is_more_than_text_stays_as_sent(agent_in, message):
    agent = agent_in("anthropic")
    request = agent.send(agent.say.user("Fix it."), agent.say.system("A note."), message)
    assert request.messages[-1] == message
    assert agent.outgrow(3).messages.count(message) == 1


def test_a_setting_may_lead_and_the_newest_one_is_last(agent_in):
    agent = agent_in("anthropic", cache_markers="forward")
    first = [
        effort("low"),
        agent.say.user("Fix it."),
        *agent.say.reply("Done."),
        effort("max"),
        agent.say.user("More."),
    ]
    assert (request := agent.send(*first)).messages == first and request.system is None
    agent.send(*agent.round("ok"), effort("high"))
    assert [each for each in agent.outgrow().messages if "output_config" in each] == [effort("low"), effort("high")]


def test_a_system_message_that_clears_itself_leaves_with_its_turn(agent_in):
    agent, message = agent_in("anthropic"), {"role": "system", "content": "Just now.", "clear_at": "next_user_message"}
    agent.send(agent.say.user("Fix it."), message)
    assert message in agent.send(*agent.round("ok")).messages
    assert "Just now." not in agent.outgrow().text


def loading(agent):
    calls = [("s1", "ToolSearch", {"query": "deploy"}), ("r1", "bash", {})]
    results = [agent.say.result("s1", [REFERENCE]), agent.say.result("r1", prose(300, "listing"))]
    content = [*(result["content"][0] for result in results), agent.say.text_part("Tool loaded.")]
    return [*agent.say.reply("Searching.", calls, "Hm."), agent.say.user(content)]


def test_a_deferred_tool_stays_loaded(agent_in):
    agent = agent_in("anthropic", prune_gain_percent=1)
    agent.send(agent.say.user("Fix it."), *loading(agent))
    assert not any(entry.steer for entry in agent.host.history.entries)
    agent.send(*agent.say.reply("Done."), agent.say.user("More."))
    request = agent.outgrow(3)
    assert blocks(request).count({"type": "tool_result", "tool_use_id": "s1", "content": [REFERENCE]}) == 1
    assert "Tool loaded." not in request.text and prose(300, "listing") not in request.text


def test_a_tool_that_the_server_found_stays_loaded(agent_in):
    agent, found = agent_in("anthropic"), {"type": "tool_search_tool_search_result", "tool_references": [REFERENCE]}
    call = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "tool_search_tool_regex", "input": {}}
    result = {"type": "tool_search_tool_result", "tool_use_id": "srvtoolu_1", "content": found}
    reply = {"role": "assistant", "content": [call, result, agent.say.text_part("Found it.")]}
    agent.send(agent.say.user("Fix it."), reply, agent.say.user("Use it."))
    assert [block for block in blocks(agent.outgrow(2)) if "srvtoolu_1" in block.values()] == [call, result]


def test_a_loaded_tool_outlasts_even_the_last_resort(agent_in):
    agent = agent_in("anthropic", window=700)
    agent.send(agent.say.user("Fix it."), effort("high"), *loading(agent))
    request = agent.send(*agent.say.reply("Done."), agent.say.user(prose(560)))
    assert "tool_reference" in request.text and effort("high") in request.messages and "listing" not in request.text


def test_adding_a_deferred_tool_keeps_the_thinking(agent_in):
    agent, model = agent_in("anthropic", model="claude-opus-5-5"), BindingModel()
    agent.frame["tools"] = tools = [{"name": "ToolSearch", "input_schema": {}}]
    before = agent.send(agent.say.user("Fix it."))
    thinking = model.think(before.messages, None, tools)
    agent.frame["tools"] = [*tools, {"name": "deploy", "input_schema": {}, "defer_loading": True}]
    after = agent.send(*agent.say.reply("", [("s1", "ToolSearch", {})], thinking), agent.say.result("s1", [REFERENCE]))
    model.accept(after.messages, None, agent.frame["tools"])
    assert thinking in blocks(after) and after.rewrite is None and extends("anthropic", before.messages, after.messages)
    agent.frame["tools"] = [*tools, {"name": "deploy", "input_schema": {"type": "object"}, "defer_loading": True}]
    assert agent.send().rewrite.reason == "tools"


@pytest.mark.parametrize("rest", [[], [{"type": "text", "text": "Going on."}]])
def test_the_providers_summary_stays_first(agent_in, rest):
    agent = agent_in("anthropic")
    request = agent.send(first := {"role": "assistant", "content": [COMPACTION, *rest]}, agent.say.user("More."))
    assert unmarked(request.messages[0]) == first
    agent.host.pin("Use tabs.")
    for request in (agent.send(), agent.outgrow(3)):
        assert blocks(request)[0] == COMPACTION and blocks(request).count(COMPACTION) == 1


@pytest.mark.parametrize(
    ("role", "block"),
    [
        ("assistant", COMPACTION),
        ("assistant", {"type": "mcp_tool_listing", "mcp_server_name": "docs", "tools": []}),
        ("user", {"type": "container_upload", "file_id": "file_1"}),
    ],
)
def test_a_block_that_is_no_step_outlives_its_message(agent_in, role, block):
    agent = agent_in("anthropic")
    first = [agent.say.user([agent.say.text_part("Fix it.")]), *agent.say.reply("Done.")]
    first[role == "assistant"]["content"].insert(0, block)
    agent.send(*first, agent.say.user("More."))
    assert blocks(agent.outgrow(3)).count(block) == 1


def test_a_chat_message_that_declares_tools_stays(agent_in):
    agent, message = agent_in("openai-chat"), {"role": "system", "tools": [TOOL]}
    agent.send(agent.say.user("Fix it."), *agent.round("ok"), message)
    assert agent.outgrow(2).messages.count(message) == 1


def test_the_filler_of_a_toolsets_call_names_the_toolset(agent_in):
    agent = agent_in("anthropic")
    call = {"type": "tool_use", "id": "t1", "name": "click", "input": {}, "toolset_name": "browser"}
    request = agent.send(agent.say.user("Fix it."), {"role": "assistant", "content": [call]}, agent.say.user("Stop."))
    assert {"type": "tool_result", "tool_use_id": "t1", "content": FILLER, "toolset_name": "browser"} in blocks(request)
