"""A host that keeps its own array and does anything to it, or hands our reply back. Its own list is the reference."""

import os
import random
import re
from itertools import count, dropwhile, product

import msgspec
import pytest

from sidecar.engine import preparing
from sidecar.engine.arrays.edits import Transcript
from sidecar.engine.arrays.sync import ClientView, prepare_array
from sidecar.engine.preparing import MustWait
from sidecar.sessions.loaded import past_of
from sidecar_protocol.context import PrepareParams
from tests.machine import invariants
from tests.support import checkers
from tests.support.core import NO_MODEL, Host, Request, prose, raw

SEEDS = int(os.environ.get("SIDECAR_TEST_EXAMPLES", "5"))
ONCE_FAILED = [("openai-chat", False, 15), ("openai-chat", True, 9)]
BOUND = "claude-opus-5-5"
REMINDER = "Mind the style guide."


def labels(value):
    return set(re.findall(r"text_\d+_x", str(value)))


class Keeper:
    """`said` is the conversation after the leading system messages, and `array` is how the host holds it."""

    def __init__(self, dialect, rng, home, hands_back):
        self.rng, self.hands_back, self.numbers = rng, hands_back, count()
        model = rng.choice(["test", BOUND if dialect == "anthropic" else "mistral"])
        pruning = rng.choice(["stable", "classic", "off"])
        self.host = Host(dialect, rng.choice([2500, 5000]), 0, model, home=home, pruning=pruning, prune_gain_percent=5)
        self.say, self.model = self.host.say, checkers.BindingModel() if model == BOUND else None
        self.transcript, self.client_view, self.expected, self.request = Transcript(), ClientView(), None, None
        self.reminder = rng.choice([None, REMINDER])
        self.leading, self.said, self.array, self.turns, self.dropped = [], [], [], set(), set()
        if rng.random() < 0.3:
            self.add(self.say.user(f"# AGENTS.md instructions for /p\n\n<INSTRUCTIONS>{self.text(8)}</INSTRUCTIONS>"))
            self.add(self.say.system(self.text(8)))
        self.opening = len(self.said)
        self.ask()

    def text(self, tokens):
        return prose(tokens, f"text_{next(self.numbers)}_x")

    def add(self, *messages):
        self.said, self.array = [*self.said, *messages], [*self.array, *messages]

    def ask(self):
        self.add(message := self.say.user(self.text(20)))
        self.turns |= labels(message)

    def reply(self, calls=()):
        thinking = self.text(8)
        if self.model:
            thinking = self.model.think(self.request.messages, self.request.system, None, thinking)
        self.add(*self.say.reply(self.text(8), [(call, "bash", {"command": "ls"}) for call in calls], thinking))

    # What a host does between two calls

    def talk(self):
        self.reply()
        self.ask()

    def work(self):
        calls = [f"call{next(self.numbers)}" for _ in range(self.rng.choice([1, 1, 2]))]
        self.reply(calls)
        sizes = self.rng.choices([20, 300, 900], k=len(calls))
        self.add(*(self.say.result(call, self.text(size)) for call, size in zip(calls, sizes, strict=True)))

    def interrupt(self):
        self.reply([f"call{next(self.numbers)}"])
        self.ask()

    def repeat(self):
        self.add(*self.say.reply("Yes."), self.say.user("<system-reminder>Again.</system-reminder>"))

    def edit(self):
        """A host that has adopted our array can reach only what is left in it."""
        index = self.rng.randrange(self.opening, len(self.said))
        old = self.said[index]
        if self.hands_back:
            if not labels(old) & self.turns or old not in self.array:
                return
            self.said, self.array = self.said[:index], self.array[: self.array.index(old)]
            self.ask()
        elif labels(old) and "thinking" not in str(old):
            label = self.text(0)
            self.turns |= {label} if labels(old) & self.turns else set()
            self.said[index] = msgspec.json.decode(bytes(raw(old)).decode().replace(min(labels(old)), label))
            self.array = list(self.said)

    def shorten(self):
        if not self.hands_back:
            self.said = self.array = self.said[: self.rng.randint(self.opening, len(self.said))]
            self.ask()

    def replace_system(self):
        """Anthropic's leading messages come back in `system`, so an array without them removes nothing."""
        least = int(self.hands_back and self.host.dialect == "anthropic")
        self.leading = [self.say.system(self.text(20)) for _ in range(self.rng.randint(least, 2))]

    def compact(self):
        self.host.compact()

    def overflow(self):
        if self.request.usage.used > 2000:
            self.host.report_error("context_length_exceeded")

    def drop(self):
        if tasks := [each for each in self.originals() if labels(bytes(each.message)) & self.turns][:-1]:
            task = self.rng.choice(tasks)
            self.host.drop(task.id)
            self.dropped |= labels(bytes(task.message))
            self.expected = self.host.session.revision

    def restart(self):
        self.host.restart()
        self.transcript, self.client_view, self.expected = Transcript(), ClientView(), self.host.session.revision
        self.work()

    # The call

    def originals(self):
        return [original.event for original in self.host.store.originals(self.host.history.branch)]

    def send(self, fallback):
        host, messages = self.host, list(map(raw, [*self.leading, *self.array]))
        params = PrepareParams("s", messages, reminder=self.reminder, expected_revision=self.expected)
        prepared, self.client_view = host.change(
            lambda draft: prepare_array(draft, params, fallback, self.transcript, self.client_view, past_of(host.store))
        )
        host.last, self.expected = Request(prepared), None
        if summary_request := prepared.summary_request or preparing.prefire(host.draft()):
            host.answer(summary_request.plan)
        return host.last

    def prepare(self):
        try:
            request = self.send(self.rng.choice([NO_MODEL, None]))
        except MustWait:
            request = self.send(NO_MODEL)
        self.check(request)
        self.request = request
        if self.hands_back:
            self.array = list(dropwhile(lambda message: message.get("role") == "system", request.messages))

    def undropped(self, messages):
        return [message for message in messages if not labels(message) & self.dropped]

    def check(self, request):
        host = self.host
        checkers.check(host.dialect, request.messages, request.system, None, host.draft().rules.facts.strict_roles)
        if self.model:
            self.model.accept(request.messages, request.system)
        assert request.usage.used <= request.usage.size
        invariants.check_totals(host.history)
        if self.request and not request.rewrite and not self.reminder:
            assert checkers.extends(host.dialect, self.request.messages, request.messages)

        stored = [msgspec.json.decode(each.message) for each in self.originals()]
        systems = [message for message in self.said if message.get("role") == "system"]
        stored = [message for message in stored if message.get("role") != "system" or message in systems]
        assert self.undropped(stored) == self.undropped(self.said)
        tasks = [message for message in stored if labels(message) & self.turns]
        assert host.history.turns == len(tasks)
        assert labels(request.text) <= labels([self.leading, self.said])
        for label in labels([self.leading, systems]):
            assert request.text.count(label) == 1
        assert labels(tasks[-1]) <= labels(request.text) | self.dropped


@pytest.mark.parametrize(
    ("dialect", "hands_back", "seed"),
    dict.fromkeys([*product(checkers.DIALECTS, [False, True], range(SEEDS)), *ONCE_FAILED]),
)
def test_the_session_follows_the_array(home, dialect, hands_back, seed):
    rng = random.Random(f"{dialect} {hands_back} {seed}")
    keeper = Keeper(dialect, rng, home, hands_back)
    common = [keeper.work] * 5 + [keeper.talk] * 2 + [keeper.interrupt, keeper.repeat, keeper.restart]
    rare = [keeper.edit, keeper.shorten, keeper.replace_system, keeper.compact, keeper.overflow, keeper.drop]
    for _ in range(40):
        keeper.prepare()
        (step := rng.choice(common))()
        if rng.random() < 0.4 and not (hands_back and step == keeper.restart):
            rng.choice(rare)()
    keeper.host.store.close(keeper.host.session)
