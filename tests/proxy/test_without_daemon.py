"""No worse than no proxy."""

import json
import signal

from sidecar.process.address import lock_path
from sidecar.process.lifecycle import stop_daemon
from tests.proxy import rig
from tests.support.host import until
from tests.support.places import posix_only

MARKER = {"cache_control": {"type": "ephemeral"}}


def marked(messages):
    """With markers on the last three messages, as an agent moves them along."""
    messages = json.loads(json.dumps(messages))
    for message in messages[-3:]:
        message["content"][-1] |= MARKER
    return messages


def test_while_the_daemon_refuses_the_last_request_grows_and_the_user_is_told_once(own_proxy):
    agent = own_proxy.agent("anthropic")
    agent.work_until_compacted()
    agent.add_round()
    last = agent.send(marked(agent.messages))
    with own_proxy.editor() as editor:
        editor.session(own_proxy.session_of(agent).session_id).begin_turn()
        for added in (2, 4):
            agent.add_round()
            request = agent.send(marked(agent.messages))
            assert len(request.messages) == len(last.messages) + added
            assert request.messages[-2:] == marked(agent.messages)[-2:]
            assert request.text.count("ephemeral") <= 4
    assert own_proxy.stderr.count("without the daemon") == 1
    until(lambda: agent.send() and own_proxy.session_of(agent).items == len(agent.messages))


@posix_only("SIGSTOP")
def test_a_daemon_that_hangs_is_gone_around_and_redacted_text_stays_out(own_proxy):
    agent = own_proxy.agent()
    agent.work(text="hunter2-Xq7pL2vT9z")
    with own_proxy.editor() as editor:
        session = editor.session(own_proxy.session_of(agent).session_id)
        session.redact("hunter2-Xq7pL2vT9z")
        session.begin_turn()
        until(lambda: "hunter2" not in agent.send().text)
    own_proxy.signal_daemon(signal.SIGSTOP)
    try:
        request = agent.work(rounds=2)
    finally:
        own_proxy.signal_daemon(signal.SIGCONT)
    assert (request.messages[-4:], "hunter2" in request.text) == (agent.messages[-4:], False)
    until(lambda: agent.send() and own_proxy.session_of(agent).items == len(agent.messages))


def test_with_no_daemon_at_all_requests_go_as_they_came_until_one_can_start(home):
    lock_path(home).mkdir(parents=True)
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW) as proxy:
        agent = proxy.agent()
        assert agent.work(rounds=2).body == agent.body()
        assert proxy.stderr.count("without the daemon") == 1
        lock_path(home).rmdir()
        agent.work()
        assert proxy.transcript(agent) == agent.messages


def test_a_message_that_the_daemon_refuses_is_left_to_the_provider(own_proxy):
    agent = own_proxy.agent()
    agent.messages.append({"role": "narrator", "content": "Meanwhile…"})
    agent.post()
    assert agent.received()[-1].body == agent.body()
    assert "messages[2].role" in own_proxy.stderr


def test_another_system_text_is_never_replaced_by_a_remembered_one(own_proxy):
    agent = own_proxy.agent()
    agent.work()
    with own_proxy.editor() as editor:
        editor.session(own_proxy.session_of(agent).session_id).begin_turn()
        agent.messages[0]["content"] = "You review code."
        assert agent.work().messages == agent.messages


def test_redacted_text_stays_out_of_new_messages_and_after_a_restart_with_no_daemon(home):
    secret = "hunter2-Xq7pL2vT9z"
    with rig.provider() as upstream, rig.Proxy(home, upstream, "--window", rig.WINDOW) as proxy:
        agent = proxy.agent()
        agent.work(text=secret, rounds=2)
        with proxy.editor() as editor:
            editor.session(proxy.session_of(agent).session_id).redact(secret)
        stop_daemon(home)
        lock_path(home).unlink(missing_ok=True)
        lock_path(home).mkdir()
        assert "once more: [redacted]" in agent.work(text=f"once more: {secret}").text
        proxy.restart()
        sent = agent.work().text
        assert "once more: [redacted]" in sent and secret not in sent
        assert "without the daemon" in proxy.stderr
        lock_path(home).rmdir()
