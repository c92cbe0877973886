import json

import pytest

from sidecar.engine.restoring import settle_redaction
from sidecar.history import events as ev
from tests.support.checkers import BindingModel, extends
from tests.support.core import Host, prose


def thinking_in(request):
    blocks = [
        block for message in request.messages if isinstance(message["content"], list) for block in message["content"]
    ]
    return [block for block in blocks if block["type"] == "thinking"]


class Bound:
    """A session with a model that refuses thinking whose prefix has changed."""

    def __init__(self, **options):
        self.host, self.model, self.steps = (
            Host("anthropic", 20_000, model="claude-opus-5-5", **options),
            BindingModel(),
            0,
        )
        self.host.user("Fix the build.")

    def step(self, meanwhile=lambda: None):
        host, before = self.host, self.host.last
        self.steps += 1
        request = host.prepare(system="Be careful.", reminder=f"This is step {self.steps}.")
        assert not before or request.rewrite or extends("anthropic", before.messages, request.messages)
        thinking = self.model.think(request.messages, request.system)
        meanwhile()
        host.reply(calls=[f"c{self.steps}"], thinking=thinking)
        host.result(f"c{self.steps}", prose(300))
        return request


def test_a_decision_that_rewrites_the_prefix_need_not_strip_the_thinking_itself():
    bound = Bound()
    bound.step()
    assert thinking_in(bound.step())
    bound.host.change(lambda draft: draft.emit(ev.Rewritten("anything")))
    assert not thinking_in(bound.step())


def test_one_conversation_with_reminders_a_steer_an_interruption_and_a_compaction_during_a_call():
    bound = Bound()
    host = bound.host
    for _ in range(4):
        bound.step()
    host.user("Use make.", steer=True)
    assert len(thinking_in(bound.step())) == 4
    unsigned = {"type": "thinking", "thinking": "Half a thought", "signature": ""}
    host.append({"role": "assistant", "content": [unsigned, {"type": "text", "text": ""}]})
    host.user("[Request interrupted by user]")
    assert len(thinking_in(bound.step(meanwhile=host.compact))) == 5
    after = bound.step()
    assert after.rewrite.reason == "compaction" and not thinking_in(after)
    assert "Fix the build." in after.text and "Use make." in after.text and "Half a thought" not in after.text
    assert len(thinking_in(bound.step())) == 1
    assert "strip_reasoning" in {event.strategy for event in host.logged(ev.Reduced)}


def test_a_reply_to_a_request_from_before_a_steer_loses_only_its_own_thinking():
    bound = Bound()
    bound.step()
    bound.step(meanwhile=lambda: bound.host.user("Use make.", steer=True))
    assert len(thinking_in(bound.step())) == 1
    assert len(thinking_in(bound.step())) == 2


def test_a_rewrite_keeps_the_thinking_before_it():
    bound = Bound()
    for _ in range(4):
        bound.step()
    bound.host.drop(5)
    assert len(thinking_in(bound.step())) == 2


@pytest.mark.parametrize("go_back", [Host.rewind, lambda host, **where: host.fork("fork", **where)])
def test_going_back_to_before_a_model_switch_brings_no_thinking_along(home, go_back):
    host = Host("anthropic", model="claude-sonnet-4", home=home)
    host.user("Fix the build.")
    host.round("done", thinking="Another model's thought")
    host.user("Go on.")
    host.switch("claude-opus-5-5", 8000)
    go_back(host, to_turn=2)
    assert not thinking_in(host.prepare())
    host.store.close(host.session)


def test_thinking_that_a_redaction_altered_leaves(home):
    host = Host("anthropic", home=home)
    host.user("Fix the build.")
    host.round("done", thinking="The key is hunter2.")
    host.session, _ = host.store.redact(host.session, "hunter2", 0.0)
    host.change(settle_redaction)
    assert not thinking_in(host.prepare())
    host.store.close(host.session)


@pytest.mark.parametrize("model", ["claude-sonnet-4", "claude-opus-5-5"])
def test_signed_thinking_is_sent_byte_for_byte_or_left_out_whole(model):
    host, made = Host("anthropic", 40_000, model=model, prune_gain_percent=10), []
    host.user("Fix the build.")
    for n in range(20):
        made.append({"type": "thinking", "thinking": prose(5000, f"thought {n}"), "signature": f"sig{n}"})
        host.round(prose(3000), thinking=made[-1])
        sent = thinking_in(host.prepare())
        assert json.dumps(sent) == json.dumps([block for block in made if block in sent])
    assert host.logged(ev.Compacted)


@pytest.mark.parametrize(("rule", "opens_with"), [("turn", "thinking"), ("free", "tool_use")])
def test_a_cut_inside_a_turn_keeps_the_thinking_that_it_opened_with(rule, opens_with):
    host = Host("anthropic", 4000, facts={"reasoning": rule}, pruning="off")
    host.user("Fix the build.")
    host.round("done", thinking="The plan")
    for _ in range(40):
        host.round(prose(300))
        request = host.prepare()
    assert len(host.logged(ev.Compacted)) > 1
    assert request.messages[1]["content"][0]["type"] == opens_with
    host.user("Something else.")
    for _ in range(20):
        host.round(prose(300))
    assert not thinking_in(host.prepare())
