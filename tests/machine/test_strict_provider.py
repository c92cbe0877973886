"""Random conversations with a provider that refuses at random, and with model switches.

SIDECAR_TEST_EXAMPLES makes the run longer, and then `--hypothesis-seed` picks other conversations.
"""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from sidecar.engine import learned
from sidecar.history import ranges
from tests.machine import invariants
from tests.machine.strict_provider import DAMAGED, FILTERED, OUTAGES, Model
from tests.machine.test_machine import EXAMPLES, chance, run_machine
from tests.support import checkers
from tests.support.checkers.builders import png
from tests.support.core import Host, prose

WINDOW, MOST_ATTEMPTS = 12_000, 13
NAMES = ("test", "other", "mistral", "claude-sonnet-4", "claude-opus-5-5")


class Machine(RuleBasedStateMachine):
    def __init__(self, dialect):
        super().__init__()
        self.dialect, self.home, self.host, self.sent = dialect, Path(tempfile.mkdtemp()), None, None

    def teardown(self):
        if self.host:
            self.host.store.close(self.host.session)
        shutil.rmtree(self.home)

    @initialize(rng=chance)
    def open(self, rng):
        self.model = Model.random(rng, rng.choice(NAMES))
        self.host = Host(self.dialect, WINDOW, 0, self.model.name, home=self.home, passthrough=rng.random() < 0.3)
        self.user_turn(rng)

    @rule(rng=chance)
    def user_turn(self, rng):
        say, self.task = self.host.say, f"Task {self.host.session.next_item}."
        if rng.random() < 0.2:
            self.host.user(f"Say {FILTERED}.")
        image = rng.choice([None, png(), DAMAGED])
        self.host.append(say.user_with_image(self.task, image) if image else say.user(self.task))

    @rule(rng=chance)
    def switch_model(self, rng):
        self.model = Model.random(rng, rng.choice([name for name in NAMES if name != self.model.name]))
        self.host.switch(self.model.name, WINDOW)

    def prepare(self):
        request = self.host.prepare()
        invariants.check_totals(self.host.history)
        if self.sent:
            invariants.check_extends(self.dialect, self.sent, request, keeps_reminders=False)
        assert self.task in request.text
        self.sent = request
        return request

    def call(self, refusal):
        """Retries when told to. Returns the last report of an error, or None if a request was accepted."""
        host, refused = self.host, None
        for _ in range(MOST_ATTEMPTS):
            request = self.prepare()
            assert request.text != refused
            if (error := refusal(request)) is None:
                return None
            if not (result := host.report_error(error)).retry:
                return result
            refused = request.text
        raise AssertionError("the attempts do not end")

    def accepted_call(self):
        refusal = partial(self.model.refusal, self.dialect)
        if result := self.call(refusal):  # Other faults may have used up the attempts.
            assert self.model.faults and "Send your latest message again" in result.warning
            self.host.user(self.task)
            assert self.call(refusal) is None

    def report_usage(self):
        self.host.report_usage({"input_tokens": self.host.last.stats.estimate})

    @rule(rng=chance)
    def tool_loop(self, rng):
        host = self.host
        for _ in range(rng.choice([1, 2, 5])):
            self.accepted_call()
            if rng.random() < 0.7:
                self.report_usage()
            text, command, output = (FILTERED if rng.random() < 0.1 else each for each in ("", "ls", "word"))
            call = f"call_{host.session.next_item}", rng.choice(["bash", "bash", "bad.name"]), {"command": command}
            *thought, reply = host.say.reply(text, [call], rng.choice([None, "Own thought", "Foreign thought"]))
            host.append(*thought, reply | rng.choice([{}, {}, {"x_extra": 1}]))
            host.result(call[0], prose(rng.choice([10, 300, 900]), output))
        assert list(ranges.ids(host.history.branch)) == list(range(1, host.session.next_item))

    @rule(rng=chance)
    def outage(self, rng):
        self.prepare()
        before, (status, body) = self.host.session, rng.choice(OUTAGES)
        assert not self.host.report_error(body, status).retry and self.host.session is before

    @rule(rng=chance)
    def refusal_that_nothing_mends(self, rng):
        self.accepted_call()
        self.report_usage()
        before = self.prepare()
        error = rng.choice(["", "Invalid request", "Bad image", "context_length_exceeded", "Content Exists Risk"])
        assert self.call(lambda _: error).warning
        after = self.prepare()
        assert (after.text, after.usage) == (before.text, before.usage)
        self.report_usage()

    @rule()
    def passing_refusal_without_a_word(self):
        self.accepted_call()
        self.report_usage()
        self.host.change(learned.reset)
        before = self.prepare()
        self.host.report_error("")
        is_smaller = self.prepare().usage.size < WINDOW
        self.report_usage()
        after = self.prepare()
        assert after.usage.size == WINDOW and (after.text == before.text or not is_smaller)

    @rule(rng=chance)
    def restart_between_attempts(self, rng):
        host = self.host
        if error := self.model.refusal(self.dialect, self.prepare()):
            assert host.report_error(error).retry
        before = host.session
        host.store.close(before)
        if rng.random() < 0.5:
            host.store.folder.mirror.unlink(missing_ok=True)
        host.restart()
        assert host.session == before


@pytest.mark.timeout(0 if EXAMPLES else 300)
@pytest.mark.parametrize("dialect", checkers.DIALECTS)
def test_a_request_is_soon_accepted_or_the_user_is_told_what_to_do(dialect):
    run_machine(lambda: Machine(dialect), examples=20, steps=25)
