"""Random conversations, windows and options, against the strict checkers and a reference model.

SIDECAR_TEST_EXAMPLES makes the run longer, and then `--hypothesis-seed` picks other conversations.
"""

import os
import re
import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import msgspec
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from sidecar.engine import preparing
from sidecar.engine.preparing import MustWait
from sidecar.errors import Refusal
from sidecar.history import events as ev
from sidecar.history import ranges
from sidecar.pruning.images import body_limit
from tests.machine import invariants
from tests.machine.invariants import REMINDER
from tests.machine.reference import Conversation, Said, request_tokens
from tests.machine.talk import SIZES, Talk
from tests.support import checkers
from tests.support.checkers.builders import png
from tests.support.core import NO_MODEL, Host

EXAMPLES = int(os.environ.get("SIDECAR_TEST_EXAMPLES", "0"))
WINDOWS = (150, 600, 1500, 1500, 4000, 4000, 12_000)
MODELS = ("test", "test", "mistral", "claude-sonnet-4", "claude-opus-5-5", "claude-opus-5-5")
BOUND = "claude-opus-5-5"
OPTIONS = {
    "pruning": ("stable", "classic", "off"),
    "keep_recent": (0, 2, 2, 9),
    "two_pass": ("auto", "always", "off"),
    "compaction_mode": ("summary", "transcript", "segments"),
    "trigger_percent": (60, 80, 100),
    "tail_percent": (0, 12, 50),
    "max_summaries": (2, 3),
    "prune_gain_percent": (5, 60),
    "prune_trim_chars": (400, 4000),
    "prune_keep_chars": (0, 100, 1500),
    "prune_keep_turns": (0, 1, 3),
    "prune_clear_turns": (2, 10),
    "passthrough": (False, False, True),
    "recall_tools": (True, True, False),
    "max_body_bytes": (50_000_000, 50_000_000, 60_000),
}
chance = st.randoms(use_true_random=True)


class CheckedHost(Host):
    """Checks every change, and tells the machine of it."""

    def change(self, decide, profile=None):
        before, first = self.history, len(self.events)
        result = super().change(decide, profile)
        invariants.check_totals(self.history)
        invariants.check_reductions_are_logged(before, self.history, self.events[first:])
        self.on_change()
        return result


class Machine(RuleBasedStateMachine):
    def __init__(self, dialect):
        super().__init__()
        self.dialect, self.home = dialect, Path(tempfile.mkdtemp())
        self.host, self.model = None, checkers.BindingModel()
        self.conversation, self.past, self.before_item = Conversation(), {}, {}
        self.orders = []
        self.changed_at, self.sent, self.sent_bound = 0, None, False

    def teardown(self):
        if self.host:
            self.host.store.close(self.host.session)
        shutil.rmtree(self.home)

    @initialize(rng=chance)
    def open(self, rng):
        options = {name: rng.choice(values) for name, values in OPTIONS.items()}
        facts = rng.choice([{}, {}, {"max_images": 2}])
        self.host = CheckedHost(self.dialect, rng.choice(WINDOWS), 0, rng.choice(MODELS), facts, self.home, **options)
        self.talk = Talk(self.dialect, rng.choice(SIZES))
        self.host.on_change, self.say = self.excuse_steers, self.host.say
        if rng.random() < 0.5:
            self.append(self.say.system(text := self.talk.text(rng, 20)), "system", text)

    # Messages

    def append(self, message, role="other", words="", **info):
        number = next(self.talk.numbers)
        message = message | {"x_vendor": f"vendor{number}x"} if number % 3 == 0 else message
        self.append_all([Said(0, message, role, words)], **info)

    def append_all(self, batch, **info):
        for offset, said in enumerate(batch):
            item_id = self.host.session.next_item + offset
            self.before_item[item_id] = self.conversation
            said = Said(item_id, said.message, said.role, said.words)
            self.conversation = self.conversation.with_(said=(*self.conversation.said, said))
            if said.role == "steer":
                self.excuse_steers()  # One append can compact, and a rewind can stop in the middle of it.
        self.host.append(*(said.message for said in batch), **info)
        self.changed_at = self.host.session.revision

    def results(self, rng, ids):
        return self.talk.results(rng, ids, may_steer=bool(self.conversation.turns))

    def meanwhile(self, rng, *others):
        """While the model answers. A new turn would end that reply, so there is none."""
        rng.choice([self.compact, *others, *[self.steer] * bool(self.conversation.turns)])(rng)

    @rule(rng=chance)
    def user_turn(self, rng):
        text = self.talk.text(rng, rng.choice([4, 20, 20, 60, 60, None]))
        if rng.random() < 0.3:
            rules = f"<system-reminder>{rng.choice('AB')} rules\n{rng.choice(['Tabs', 'Spaces'])}</system-reminder>"
            self.append(self.say.user([self.say.text_part(rules), self.say.text_part(text)]), "task", text)
            return
        with_image = self.say.user_with_image(text, png(size=rng.choice([0, 20_000])))
        self.append(with_image if rng.random() < 0.2 else self.say.user(text), "task", text)

    @rule(rng=chance)
    def steer(self, rng):
        role = "steer" if self.conversation.turns else "task"
        self.append(self.say.user(text := self.talk.text(rng, rng.choice([4, 4, 200]))), role, text, steer=True)

    @rule(rng=chance)
    def injected_message(self, rng):
        text = self.talk.text(rng, rng.choice([4, 60, 700]))
        match rng.randrange(6):
            case 0:
                self.append(self.say.system(text), "system", text)
            case 1:
                self.append(self.say.user(rng.choice([text, "Use tabs."])), synthetic="project_instructions")
            case 2:
                self.append(self.say.user(f"<system-reminder>{text}</system-reminder>"))
            case 3:
                self.append(self.say.user("[Request interrupted by user]"))
            case 4:
                self.append(self.say.user(text), synthetic="anything")
            case 5:
                self.append(self.say.user(rng.choice(["", " "])))

    @rule(rng=chance)
    def declaration(self, rng):
        """Something that is no step of the conversation."""
        text = self.talk.text(rng, 4)
        self.append(self.talk.declaration(rng, text), "declaration", text)

    @rule(rng=chance)
    def stray_result(self, rng):
        """Late, duplicate or orphan."""
        self.append_all(self.results(rng, rng.choices([*self.talk.calls, "never"], k=rng.choice([2, 2, 3]))))

    @rule(rng=chance)
    def imported_rounds(self, rng):
        batch = []
        for _ in range(rng.choice([1, 3, 8])):
            messages, ids = self.talk.reply_messages(rng, None)
            batch += [*(Said(0, message) for message in messages), *self.results(rng, ids)]
        self.append_all(batch)

    @rule(rng=chance, steps=st.integers(1, 5))
    def tool_loop(self, rng, steps):
        for _ in range(steps):
            if not (request := self.prepare(rng)) or not request.messages:
                return
            thinking = self.talk.text(rng, 20) if rng.random() < 0.6 else None
            if thinking and self.is_bound:
                thinking = self.model.think(request.messages, request.system, self.tools, thinking)
            if rng.random() < 0.15:
                self.meanwhile(rng, self.pin, self.drop)
            messages, ids = self.talk.reply_messages(rng, thinking)
            if rng.random() < 0.1:  # Interrupted.
                messages = messages[:1] if len(messages) > 1 else self.say.reply("", [], thinking)
            for message in messages:
                self.append(message)
                if rng.random() < 0.05:
                    self.meanwhile(rng)
            for said in self.results(rng, ids):
                self.append_all([said])

    # Requests

    @property
    def is_bound(self):
        """Under `passthrough`, thinking that the host's own changes void is the host's affair."""
        host = self.host
        return self.dialect == "anthropic" and host.session.profile.model.name == BOUND and not host.options.passthrough

    @property
    def tools(self):
        return msgspec.json.decode(self.host.session.frame.tools)

    def checked_request(self, fallback=NO_MODEL, **params):
        """None if it was refused with good reason."""
        host, before = self.host, self.host.session
        try:
            request = host.prepare(fallback, **params)
        except Refusal as refusal:
            assert refusal.data.reason == "budgetTooSmall" and host.session is before
            frame = request_tokens([], params.get("system"), params.get("tools"))
            needed = invariants.unshrinkable_tokens(self.conversation, frame + before.tokens - before.history.tokens)
            assert needed > host.draft().capacity or 8 * needed > body_limit(host.draft()), refusal
            return None
        reduced = {each for event in host.logged(ev.Reduced) for each in ranges.ids(event.source_ids)}
        invariants.check_fits(host.draft(), request, self.tools)
        invariants.check_nothing_vanishes(host.history, self.conversation, request, reduced)
        invariants.check_holds_what_matters(self.conversation, request)
        if self.is_bound and request.messages:
            self.model.accept(request.messages, request.system, self.tools)
        for reasoning_id in re.findall(r'"id": "after_(rs_\d+)', request.text):
            assert f'"id": "{reasoning_id}"' in request.text, "an item without its reasoning"
        if self.sent:
            self.check_prefix(request)
        return request

    def check_prefix(self, request):
        changed = str(invariants.check_extends(self.dialect, self.sent, request, keeps_reminders=self.sent_bound))
        first = request.rewrite.from_item if request.rewrite else 0
        earlier = [entry for entry in self.host.history.entries if 0 < entry.id < first and not entry.steer]
        # Gemini's results go in the order of their calls, so one that came earlier may stand behind the changed one.
        while self.dialect == "gemini" and earlier and earlier[-1].kind == "tool_result":
            earlier.pop()
        for entry in earlier:
            assert not any(label in changed for label in re.findall(r"text\d+x", bytes(entry.raw).decode()))

    def prepare(self, rng, **params):
        params |= {"reminder": rng.choice([None, None, REMINDER]), "expect_tokens": rng.choice([0] * 9 + [2000])}
        try:
            request = self.checked_request(rng.choice([NO_MODEL, None]), **params)
        except MustWait as wait:
            self.orders.append(wait.summary_request.plan)
            if rng.random() < 0.7:
                self.summary_arrives(rng)
            request = self.checked_request(**params)
        if request:
            self.sent, self.sent_bound = request, self.host.draft().rules.facts.reasoning == "bound"
            if summary_request := request.summary_request or preparing.prefire(self.host.draft()):
                self.orders.append(summary_request.plan)
                if rng.random() < 0.4:
                    self.summary_arrives(rng)
        return request

    @invariant()
    def the_next_request_would_do(self):
        """Tried on a copy, so that open calls stay open."""
        host = self.host
        self.past[host.session.revision] = kept = self.conversation
        state = host.session, host.store, list(host.events), host.last
        host.store = None
        try:
            self.checked_request()
        finally:
            host.session, host.store, host.events, host.last = state
            self.conversation = kept

    def excuse_steers(self):
        conversation, draft = self.conversation, self.host.draft()
        steers = sum(request_tokens([self.say.user(said.words)]) + 12 for said in conversation.steers)
        needed = invariants.unshrinkable_tokens(conversation, draft.session.tokens - draft.history.tokens) + steers
        if steers > draft.capacity // 10 or needed > draft.capacity // 2 or body_limit(draft) < 50_000:
            self.conversation = conversation.with_(excused=conversation.excused | {s.id for s in conversation.steers})

    @rule(rng=chance)
    def new_frame(self, rng):
        tool = self.host.draft().dialect.tool_definition("bash", self.talk.text(rng, rng.choice([4, 400])), {})
        self.prepare(
            rng, **rng.choice([{"system": self.talk.text(rng, 60)}, {"tools": [tool]}, {"system": None, "tools": None}])
        )

    @rule(rng=chance)
    def report(self, rng):
        if not (request := self.prepare(rng)):
            return
        if rng.random() < 0.6:
            self.host.report_usage({"prompt_tokens": int(request.stats.estimate * rng.uniform(0.9, 1.4))})
            return
        body = rng.choice(["context_length_exceeded", "request_too_large", "too many images", "rate limit"])
        if self.host.report_error(body).retry:
            again = self.checked_request(reminder=request.stats.reminder)
            assert again.text != request.text
            self.sent = again

    # Curating

    @rule(rng=chance)
    def compact(self, rng):
        try:
            self.host.compact(rng.choice([NO_MODEL, NO_MODEL, None]))
        except MustWait as wait:
            self.orders.append(wait.summary_request.plan)

    @rule(rng=chance)
    def summary_arrives(self, rng):
        """However much has happened since it was ordered."""
        if self.orders:
            plan = self.orders.pop(rng.choice([0, -1, -1]))
            self.host.answer(plan, f"The model saw{max(entry.id for entry in plan.cut.covered)}.")

    @rule(rng=chance)
    def pin(self, rng):
        pins = self.conversation.pins
        if pins and rng.random() < 0.3:
            item_id, text = rng.choice(pins)
            self.conversation = self.conversation.with_(pins=tuple(pin for pin in pins if pin != (item_id, text)))
            self.host.unpin(item_id or text)
            return
        said = rng.choice(
            [None, *(each for each in self.conversation.said if each.id not in self.conversation.dropped)]
        )
        words = (
            " ".join(item.words for item in self.host.original(said.id).items if item.kind != "reasoning")
            if said
            else ""
        )
        pin = (
            (said.id, "".join(re.findall(r"text\d+x(?: and then some more)*", words)[:1]))
            if said
            else (None, self.talk.text(rng, 20))
        )
        try:
            self.host.pin(pin[0] or pin[1])
        except Refusal as refusal:
            assert refusal.data.reason == "limitExceeded"
        else:
            self.conversation = self.conversation.with_(pins=tuple(dict.fromkeys([*pins, pin])))
            self.excuse_steers()

    @rule(rng=chance)
    def drop(self, rng):
        conversation = self.conversation
        if recent := conversation.said[-rng.choice([4, 12, 1000]) :]:
            ids = {said.id for said in rng.choices(recent, k=rng.choice([1, 3]))}
            pins = tuple(pin for pin in conversation.pins if pin[0] not in ids)
            self.conversation = conversation.with_(dropped=conversation.dropped | ids, pins=pins)
            self.host.drop(*ids)
            if not ids <= conversation.dropped:
                self.changed_at = self.host.session.revision

    @rule(rng=chance)
    def switch_model(self, rng):
        self.host.switch(rng.choice(MODELS), rng.choice(WINDOWS), rng.choice([0, 100]))

    # Branches and context windows

    @rule(rng=chance)
    def rewind(self, rng):
        """To a turn, to an item, or to a revision, which may undo a rewind."""
        turns, said = self.conversation.turns, self.conversation.said
        if turns and rng.random() < 0.3:
            turn = rng.randrange(len(turns))
            where, self.conversation = {"to_turn": turn + 1}, self.before_item[turns[turn].id]
        elif said and rng.random() < 0.5:
            item_id = rng.choice(said[-8:]).id
            where, self.conversation = {"before_item": item_id}, self.before_item[item_id]
        else:
            revision = rng.choice(list(self.past)[-8:])
            where, self.conversation = {"to_revision": revision}, self.past[revision]
        self.host.rewind(**where)
        self.changed_at = self.host.session.revision

    @rule(rng=chance)
    def fork(self, rng):
        where = {}
        if self.conversation.said and rng.random() < 0.5:
            where = {"before_item": rng.choice(self.conversation.said[-8:]).id}
            self.conversation, self.sent = self.before_item[where["before_item"]], None
        self.host.fork(f"fork{next(self.talk.numbers)}", **where)
        self.past, self.orders, self.changed_at = {}, [], self.host.session.transcript_revision

    @rule(from_the_log_alone=st.booleans())
    def restart(self, from_the_log_alone):
        host, before = self.host, self.host.session
        host.store.close(before)
        for path in host.store.folder.path.iterdir() if from_the_log_alone else ():
            if path != host.store.folder.log:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        host.restart()
        assert host.session == before

    @rule(rng=chance)
    def second_window(self, rng):
        """It acts on the revision that it last saw."""
        seen, kept = rng.choice(list(self.past)[-3:]), self.conversation
        is_current = seen >= self.changed_at
        with nullcontext() if is_current else pytest.raises(Refusal, match="expects revision"):
            self.append(self.say.user(text := self.talk.text(rng, 4)), "task", text, expected_revision=seen)
        if not is_current:
            self.conversation = kept


def run_machine(machine, examples, steps):
    run = settings(
        max_examples=EXAMPLES or examples,
        derandomize=not EXAMPLES,
        database=None,
        stateful_step_count=steps,
        phases=[Phase.generate],  # Steps draw from their own generators, which leaves little to shrink.
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(machine, settings=run)


@pytest.mark.timeout(0 if EXAMPLES else 300)
@pytest.mark.parametrize("dialect", checkers.DIALECTS)
def test_the_invariants_hold_after_every_step(dialect):
    run_machine(lambda: Machine(dialect), examples=30, steps=40)
