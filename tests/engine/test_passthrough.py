"""Until room is needed the request is the host's own. SIDECAR_TEST_EXAMPLES tries more seeds."""

import os
import random

import pytest

from tests.engine.valid_arrays import ValidArray
from tests.support.checkers import DIALECTS, BindingModel, extends
from tests.support.core import prose

MODE, BOUND = "array, passthrough", "claude-opus-5-5"
every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
every_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("SIDECAR_TEST_EXAMPLES", "8"))))


@every_dialect
@every_seed
def test_with_room_to_spare_a_valid_array_comes_back_equal(start, dialect, seed):
    rng = random.Random(f"{dialect} {seed}")
    options = {"pruning": rng.choice(["stable", "classic"]), "prune_above_percent": 1, "prune_gain_percent": 1}
    options |= {"window": 200_000, "max_result_percent": 1, "prune_clear_turns": 2, "prune_keep_turns": 1}
    growing, whole = (start(MODE, dialect, model=rng.choice(["test", BOUND]), **options) for _ in range(2))
    arrays = ValidArray(dialect, rng, [4, 4, 2500])
    for step in [arrays.first_step(), *(arrays.step() for _ in range(12))]:
        system = rng.choice(["Be brief.", "Be brief.", "Be kind."])
        growing.frame["system"] = [{"type": "text", "text": system}] if dialect == "anthropic" else system
        request = growing.send(*step)
        assert (request.messages, request.system) == (growing.array, growing.frame["system"])
    assert whole.send(*growing.array).messages == growing.array


@every_dialect
@every_seed
def test_once_room_is_needed_requests_stay_valid_and_extend_the_last(start, dialect, seed):
    rng = random.Random(f"{dialect} {seed}")
    agent = start(MODE, dialect, window=4000, model=BOUND if dialect == "anthropic" else "test", keep_recent=seed % 3)
    arrays, model = ValidArray(dialect, rng, [4, 200, 200, 5000]), BindingModel()
    before = agent.send(*arrays.first_step())
    while agent.host.history.compactions < 3:
        thinking = model.think(before.messages, before.system) if dialect == "anthropic" else None
        after = agent.send(*arrays.step(thinking))
        assert after.rewrite or extends(dialect, before.messages, after.messages)
        before = after
    unknown = [each for each in agent.array if each.get("type") in ("hologram", "setting_v9")]
    assert [each for each in before.messages if each in unknown] == unknown


def test_a_signature_that_ends_a_stream_stays(start):
    agent, signed = start(MODE, "gemini"), {"role": "model", "parts": [{"text": "", "thoughtSignature": "U0lH"}]}
    array = [agent.say.user("One."), *agent.say.reply("Hello."), signed, agent.say.user("Two.")]
    assert agent.send(*array).messages == array
    assert "<conversation-summary" in agent.outgrow().text


def test_a_setting_does_not_hide_a_gap_that_we_made(start):
    agent, setting = start(MODE, "anthropic"), {"role": "system", "content": [], "output_config": {"effort": "low"}}
    addition = agent.say.system([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "a"}}])
    agent.send(agent.say.user("Fix it."), setting, addition)
    assert agent.outgrow().messages[:3] == [setting, agent.say.user("Continue."), addition]


@every_dialect
def test_a_huge_result_is_capped_only_once_room_is_needed(start, dialect):
    agent, first, second = start(MODE, dialect), prose(4000, "first"), prose(4000, "second")
    assert first in agent.send(agent.say.user("Fix it."), *agent.round(first)).text
    request = agent.send(*agent.round(second))
    assert first not in request.text and second not in request.text and not agent.host.history.compactions
    assert request.rewrite.reason == "cap"


def test_capping_a_result_that_was_never_sent_breaks_no_prefix(start):
    agent = start(MODE, "anthropic", model=BOUND)
    agent.send(agent.say.user("Fix it."))
    request = agent.send(*agent.say.reply("", [("a", "bash", {})], "Hm."), agent.say.result("a", prose(50_000)))
    assert request.rewrite is None and "Hm." in request.text and "characters trimmed" in request.text


def test_the_hosts_own_changes_strip_no_thinking_and_ours_do(start):
    agent = start(MODE, "anthropic", model=BOUND)
    agent.send(agent.say.user("Fix it."))
    for number, frame in enumerate([{"system": "Be brief."}, {"tools": [{"name": "bash", "input_schema": {}}]}, {}]):
        agent.frame |= frame
        agent.host.switch(f"{BOUND}-{number}", 8000)
        steps = [*agent.say.reply("One.", thinking="Hm."), agent.say.user("<system-reminder>Hurry.</system-reminder>")]
        assert agent.send(*steps, *steps).messages == agent.array
        agent.array[-1] = agent.say.user("Edited.")
        assert agent.send(*steps).messages == agent.array
    agent.host.pin("Use tabs.")
    assert "Hm." not in agent.send(*steps).text


def test_later_results_of_a_running_call_stay_results_while_the_call_is_there(start):
    agent = start(MODE, "anthropic", keep_recent=1)
    running = agent.say.result("slow", "Started.")
    running["content"][0]["status"] = "running"
    agent.send(agent.say.user("Fix it."), *agent.say.reply(calls=[("slow", "build", {})]), running)
    agent.send(*agent.round(prose(900)), *agent.round(prose(900)))
    done = agent.say.result("slow", "Built.")
    assert agent.send(*agent.say.reply("Waiting."), done, check=False).messages == agent.array
    done["content"][0]["cache_control"] = {"type": "ephemeral"}
    assert agent.send(check=False).messages == agent.array
    agent.host.compact()
    assert "late-tool-result" in agent.send().text


@pytest.mark.parametrize(("model", "is_kept"), [("glm-5", True), (BOUND, False)])
def test_unsigned_thinking_is_left_for_the_servers_that_write_it(start, model, is_kept):
    agent = start(MODE, "anthropic", model=model)
    reply = agent.say.reply("Done.", thinking={"type": "thinking", "thinking": "Hm.", "signature": ""})
    assert (
        "Hm." in agent.send(agent.say.user("Fix it."), *reply, agent.say.user("More."), check=False).text
    ) == is_kept


@every_dialect
def test_what_is_plainly_invalid_is_still_repaired(start, dialect):
    agent = start(MODE, dialect)
    unanswered, orphan = agent.say.reply(calls=[("a", "bash", {})]), agent.say.result("never", "An orphan.")
    request = agent.send(agent.say.user("Fix it."), *unanswered, orphan, agent.say.user("More."))
    assert "outcome is unknown" in request.text and "An orphan." not in request.text
