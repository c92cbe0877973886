"""Which session a request belongs to."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.streams import Call, Reply
from tests.proxy.rig import KILL, WINDOW
from tests.support.checkers import DIALECTS

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
with_and_without_id = pytest.mark.parametrize("has_id", [True, False], ids=["id", "no id"])


def headers(has_id):
    return {"x-session-id": uuid.uuid4().hex} if has_id else {}


def state(proxy):
    """Usage reports land in the background, so revisions are left out."""
    return {key: (row.items, row.turns, row.title) for key, row in proxy.sessions().items()}


@with_and_without_id
@each_dialect
def test_each_of_several_conversations_is_a_session_titled_from_its_prompt(proxy, dialect, has_id):
    agents = [proxy.agent(dialect, headers=headers(has_id)) for _ in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: (agent.send(), agent.work(rounds=3)), agents))
    for agent in agents:
        assert proxy.transcript(agent) == agent.messages


@pytest.mark.parametrize("shared_rounds", [0, 2])
def test_conversations_with_the_same_start_part_ways(proxy, shared_rounds):
    one = proxy.agent()
    one.send()
    for _ in range(shared_rounds):
        one.work()
    other = one.twin()
    for _ in range(3):
        assert (one.work().messages, other.work().messages) == (one.messages, other.messages)
    with proxy.editor() as editor:
        rows = [row for row in editor.sessions() if row.title == one.prompt]
        stored = [[entry.message for entry in editor.session(row.session_id).transcript()] for row in rows]
    assert stored == [other.messages, one.messages]


def test_a_conversation_without_tools_is_a_session_from_its_first_request(proxy):
    agent = proxy.agent(tools=None)
    agent.send()
    assert proxy.transcript(agent) == agent.messages


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ({"x-claude-code-session-id": "c1"}, {"x-claude-code-session-id": "c1", "x-claude-code-agent-id": "a"}),
        ({"thread-id": "t1", "session-id": "t1"}, {"thread-id": "t2", "session-id": "t1"}),
        ({"x-session-id": "../odd id"}, {"x-session-id": "s2", "x-parent-session-id": "../odd id"}),
        ({}, {}),
    ],
)
def test_a_subagent_is_a_child(proxy, parent, child):
    main, sub = proxy.agent(headers=parent, stream=True), proxy.agent(headers=child)
    proxy.upstream.model.next = [Reply("", Call("call_1", "agent", {"prompt": sub.prompt}))]
    main.send()
    sub.send()
    sub.work()
    main.work()
    assert proxy.session_of(sub).parent_id == proxy.session_of(main).session_id
    assert proxy.session_of(main).parent_id is None
    assert proxy.transcript(main) == main.messages


def test_a_subagent_that_copies_its_parents_history_gets_its_summaries(proxy):
    main = proxy.agent("openai-responses", headers={"thread-id": "p", "session-id": "p"})
    main.work_until_compacted()
    sub = main.twin(**{"thread-id": "q"})
    sub.prompt = "Look only at the cache."
    sub.answer_and_ask(sub.prompt)
    assert "<conversation-summary" in sub.send().text
    assert (proxy.session_of(sub).parent_id, proxy.session_of(main).session_id) == ("codex-p", "codex-p")
    assert proxy.transcript(main) == main.messages


@with_and_without_id
def test_a_switch_of_dialect_starts_a_linked_session(proxy, has_id):
    before = proxy.agent(headers=headers(has_id))
    before.work()
    first = proxy.session_of(before).session_id
    after = proxy.agent("anthropic", before.prompt, headers=before.headers)
    after.work(rounds=2)
    (linked,) = (row for row in proxy.sessions().values() if row.parent_id == first)
    assert (linked.dialect, linked.items) == ("anthropic", len(after.messages))


@with_and_without_id
@each_dialect
def test_side_requests_change_no_session(proxy, dialect, has_id):
    agent = proxy.agent(dialect, headers=headers(has_id))
    agent.work_until_compacted()
    before, question = state(proxy), agent.build.user("By the way, which file was that?")
    title = [agent.build.user(f"Write a title for: {agent.prompt}")]
    assert agent.send(title, tools=None).messages == title
    for request in (
        agent.send(agent.with_question("By the way, which file was that?")),
        agent.send([*agent.messages, *agent.build.reply("Done."), question], tools=None),
    ):
        assert "<conversation-summary" in request.text
        assert "which file was that?" in request.text
    if dialect == "anthropic":
        counted = agent.send([*agent.messages, *agent.build.reply("Done."), question], "/count_tokens")
        assert (counted.path, "<conversation-summary" in counted.text) == ("/v1/messages/count_tokens", True)
    assert state(proxy) == before


def test_a_title_request_that_comes_first_does_not_stay(proxy):
    agent = proxy.agent(headers=headers(True))
    agent.send([agent.build.system("You write titles."), agent.build.user(f"A title for: {agent.prompt}")], tools=None)
    agent.send()
    agent.work()
    assert proxy.transcript(agent) == agent.messages


def test_the_task_outlives_a_compaction_that_a_side_question_set_off(proxy):
    agent = proxy.agent()
    agent.work(800, rounds=4)
    agent.add_round()
    agent.send([*agent.messages, agent.build.user("By the way, which file was that?")])
    with proxy.editor() as editor:
        assert editor.session(proxy.session_of(agent).session_id).compact().status == "completed"
    request = agent.work()
    assert agent.build.user(agent.prompt) in request.messages
    assert "By the way" not in request.text


@with_and_without_id
@pytest.mark.parametrize("keeps_tail", [True, False])
def test_the_agents_own_compaction_continues_the_session(proxy, has_id, keeps_tail):
    agent = proxy.agent(headers=headers(has_id))
    summary = f"We read several logs, and the only failure was in the cache's warm-up, in run {uuid.uuid4()}."
    agent.work(text="ERR-4471")
    agent.work_until_compacted()
    session_id, before = proxy.session_of(agent).session_id, set(proxy.sessions())
    if not keeps_tail:
        proxy.upstream.model.next = [Reply(summary)]
        agent.send([*agent.messages, agent.build.user("Sum this up.")], tools=None)
    agent.messages[1:] = [agent.build.user(f"So far: {summary}"), *(agent.messages[-2:] if keeps_tail else [])]
    assert agent.send().messages == agent.messages
    assert agent.work().messages == agent.messages
    assert set(proxy.sessions()) == before
    with proxy.editor() as editor:
        session = editor.session(session_id)
        (hit,) = session.search("ERR-4471")
        assert session.explain(hit.item_id).place == "dropped"
        assert session.search("cache's warm-up")


def test_an_old_result_that_the_agent_clears_costs_no_compaction(proxy):
    agent = proxy.agent()
    agent.work_until_compacted()
    agent.work(rounds=2)
    before = proxy.session_of(agent)
    for result in (agent.messages[3], agent.messages[-3]):
        result["content"] = "[Old tool result content cleared]"
    assert agent.work().messages[-6:] == agent.messages[-6:]
    after = proxy.session_of(agent)
    assert (after.compactions, after.items) == (before.compactions, before.items + 2)


def test_an_edit_under_an_id_replaces_what_followed(proxy):
    agent = proxy.agent(headers=headers(True))
    agent.work()
    agent.answer_and_ask("Now delete it.")
    agent.work()
    agent.messages[-3:] = [agent.build.user("Now keep it.")]
    assert agent.send().messages == agent.messages == proxy.transcript(agent)


@with_and_without_id
def test_a_long_conversation_survives_a_killed_daemon_and_a_restarted_proxy(own_proxy, has_id):
    agent = own_proxy.agent("anthropic", headers=headers(has_id))
    agent.work(800, rounds=3 * WINDOW // 800)
    url, compactions = own_proxy.url, own_proxy.session_of(agent).compactions
    own_proxy.signal_daemon(KILL)
    agent.work()
    own_proxy.restart()
    agent.answer_and_ask("Go on with the tests.")
    agent.fields["system"] += " It is a new day."
    assert "Go on with the tests." in agent.send().text
    (row,) = own_proxy.sessions().values()
    assert (own_proxy.url, row.items, own_proxy.stderr) == (url, len(agent.messages), "")
    assert compactions <= row.compactions <= compactions + 1
    assert not any(each.refusal for each in own_proxy.upstream.requests)


@each_dialect
def test_an_array_of_three_windows_that_was_never_seen_is_made_to_fit(proxy, dialect):
    agent = proxy.agent(dialect)
    for _ in range(3 * WINDOW // 800):
        agent.add_round(800)
    assert agent.prompt in agent.send().text
    assert proxy.transcript(agent) == agent.messages


def test_a_deleted_session_begins_again(proxy):
    agent = proxy.agent()
    agent.work()
    with proxy.editor() as editor:
        editor.session(proxy.session_of(agent).session_id).delete()
    agent.work()
    assert proxy.transcript(agent) == agent.messages


def test_a_recall_call_reads_the_session_whose_model_made_it(proxy):
    agents = {"alpha": proxy.agent("anthropic", stream=True), "beta": proxy.agent("openai-responses", stream=True)}
    for word, agent in agents.items():
        proxy.upstream.model.next = [Reply("", Call("call_1", "mcp__sidecar__recall_search", {"query": f"{word} is"}))]
        agent.work(text=f"{word} is {len(word) * 111}")
    for word in agents:
        call = {"name": "recall_search", "arguments": {"query": f"{word} is"}}
        assert str(len(word) * 111) in proxy.http.post(f"{proxy.url}/.sidecar/recall", json=call).json()["text"]


def test_twins_that_differ_only_in_their_results_are_not_mixed(proxy):
    one = proxy.agent()
    other = one.twin(**{"user-agent": "other"})
    for number in range(18):
        for agent, word in ((one, "alpha"), (other, "omega")):
            agent.messages += agent.build.reply("Reading.", [(f"call_{number}", "read", {})])
            agent.messages.append(agent.build.result(f"call_{number}", f"{word}_{number} " * 250))
            agent.send()
    assert len(one.received()[-1].text) < len(str(one.messages)) / 2
    assert not any("omega" in each.text for each in one.received())
    assert not any("alpha" in each.text for each in other.received())


def test_twins_at_the_same_time_get_a_session_each(proxy):
    first = proxy.agent()
    agents = [first.twin() for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda agent: (agent.send(), agent.work(rounds=5)), agents))
    assert [row.items for row in proxy.sessions().values() if row.title == first.prompt] == [12] * 4


def test_the_same_prompt_under_another_system_text_is_another_conversation(proxy):
    one = proxy.agent("anthropic")
    other = proxy.agent("anthropic", one.prompt, system="You review code.")
    for agent in (one, other):
        agent.send()
    assert len([row for row in proxy.sessions().values() if row.title == one.prompt]) == 2


def test_a_short_request_with_the_sessions_id_and_tools_does_not_restart_it(proxy):
    agent = proxy.agent(headers=headers(True))
    agent.work(rounds=3)
    agent.send([agent.messages[0], agent.build.user("Is the user frustrated?")])
    agent.work()
    assert proxy.transcript(agent) == agent.messages


def test_one_question_with_a_smaller_budget_compacts_nothing(proxy):
    agent = proxy.agent()
    agent.work(800, rounds=7)
    agent.send([*agent.messages, *agent.build.reply("Done."), agent.build.user("Why?")], max_tokens=WINDOW // 2)
    assert agent.work().messages == agent.messages
    assert proxy.session_of(agent).model.max_output_tokens == agent.fields["max_tokens"]


def test_a_title_request_without_an_id_starts_no_session(proxy):
    agent, before = proxy.agent(tools=None), state(proxy)
    agent.send([agent.build.system("You write titles for chats."), agent.build.user(agent.prompt)])
    assert state(proxy) == before


@pytest.mark.parametrize("omega", ["omega", '["omega", "' + "more " * 300 + '"]'], ids=["short", "a list"])
def test_a_twins_result_is_not_taken_for_a_cleared_one(proxy, omega):
    one = proxy.agent()
    other = one.twin(**{"user-agent": str(uuid.uuid4())})
    for number in range(3):
        for agent, result in ((one, "alpha " * 250), (other, omega)):
            agent.messages += agent.build.reply("Reading.", [(f"call_{number}", "read", {})])
            agent.messages.append(agent.build.result(f"call_{number}", result))
            agent.send()
    with proxy.editor() as editor:
        rows = [row for row in editor.sessions() if row.title == one.prompt]
        stored = [[entry.message for entry in editor.session(row.session_id).transcript()] for row in rows]
    assert stored == [other.messages, one.messages]


def test_a_common_reply_does_not_join_two_conversations(proxy):
    one, other = proxy.agent(), proxy.agent()
    one.work(rounds=2)
    for agent in (one, other):
        agent.answer_and_ask("Go on.")
        agent.send()
    assert (proxy.transcript(one), proxy.transcript(other)) == (one.messages, other.messages)


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_common_greeting_does_not_join_two_conversations(proxy, rounds):
    one, other = proxy.agent(), proxy.agent()
    for agent in (one, other):
        agent.messages[1:1] = agent.build.reply("Hello! How can I help?")
    one.send()
    for _ in range(rounds):
        one.work()
    other.send()
    assert (proxy.transcript(one), proxy.transcript(other)) == (one.messages, other.messages)
    assert proxy.session_of(other).forked_from is None


def test_a_completed_prefill_continues_its_session(proxy):
    agent = proxy.agent()
    for number in range(4):
        agent.send(prefilled := [*agent.messages, *agent.build.reply("That is")])
        agent.answer_and_ask(f"And part {number}?")
    assert proxy.transcript(agent) == prefilled


def test_a_conversation_about_titles_is_stored(proxy):
    agent = proxy.agent(tools=None)
    agent.send()
    for number in range(3):
        agent.answer_and_ask(f"Write chapter {number} and give it a title.")
        agent.send()
    assert proxy.transcript(agent) == agent.messages


@with_and_without_id
def test_a_switch_of_dialect_keeps_redacted_text_out(proxy, has_id):
    secret, before = f"Xq7{uuid.uuid4().hex}", proxy.agent(headers=headers(has_id))
    after = proxy.agent("anthropic", before.prompt, headers=before.headers)
    for agent in (before, after):  # Plain text, which both dialects spell alike.
        agent.messages += [{"role": "assistant", "content": "Which key?"}, {"role": "user", "content": secret}]
    before.send()
    first = proxy.session_of(before).session_id
    with proxy.editor() as editor:
        editor.session(first).redact(secret)
    assert secret not in after.work().text
    (linked,) = (row for row in proxy.sessions().values() if row.parent_id == first)
    assert (linked.dialect, linked.items) == ("anthropic", len(after.messages))
