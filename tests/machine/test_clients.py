"""Two clients on the real daemon, which is killed now and then, against a list of messages and the lease's holder."""

import os
import re
import shutil
import tempfile
import threading
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.support.host import Chat, Daemon, prose, refused, text_of, until

EXAMPLES = int(os.environ.get("SIDECAR_TEST_EXAMPLES", "0"))
WINDOW = 3000
sides = st.sampled_from([0, 1])
chance = st.randoms(use_true_random=True)


def labels(value):
    return re.findall(r"text_\d+_x", text_of(value))


class LateModel:
    """Answers when it is let to, and names the last text that it was shown."""

    def __init__(self):
        self.free = threading.Event()

    def __call__(self, params):
        self.free.wait()
        return {"text": f"The work got as far as {labels(params['messages'])[-1]} by then.", "stopReason": "stop"}

    def release(self):
        self.free.set()


class Windows(RuleBasedStateMachine):
    """`said` is the reference: pairs of item id and message. `past` holds it by the revision of each change."""

    def __init__(self):
        super().__init__()
        self.daemon, self.model, self.numbers = Daemon(Path(tempfile.mkdtemp())), LateModel(), count()
        self.daemon.start()
        first = Chat.create(self.daemon.window(self.model), window=WINDOW, task=None)
        self.chats = [first, first.seen_from(self.daemon.window(self.model))]
        self.said, self.next_item, self.parents, self.was_killed = (), 1, {}, False
        self.begin_session()
        self.say(0)

    def begin_session(self):
        self.holder, self.sent_with_key = None, []
        self.changed_at = self.chats[0].status()["revision"]
        self.past, self.seen = {self.changed_at: self.said}, [self.changed_at] * 2
        self.listen_afresh()

    def listen_afresh(self):
        self.due, self.heard_before = [], [len(self.heard(side)) for side in (0, 1)]

    def heard(self, side):
        self.chats[side].status()  # Its reply comes after every earlier notification.
        told = self.chats[side].told("session/changed")
        return [(each["kind"], each["revision"]) for each in told if each["kind"] in ("append", "rewind")]

    def changed(self, side, kind, revision, said):
        self.said = self.past[revision] = said
        self.changed_at = self.seen[side] = revision
        self.due.append((kind, revision))

    def teardown(self):
        try:
            for session_id, said in self.parents.items():
                assert Chat(self.chats[0].wire, session_id).transcript() == [message for _, message in said]
        finally:
            self.daemon.crash()
            shutil.rmtree(self.daemon.home)

    def text(self, tokens):
        return f"text_{next(self.numbers)}_x {prose(tokens)}"

    def is_locked_out(self, side, method, **params):
        if is_held := self.holder not in (None, side):
            refused("turnHeld", self.chats[side].call, method, **params)
        return is_held

    def append(self, side, messages, *, careful=False):
        chat = self.chats[side]
        params = {"messages": messages, "idempotencyKey": f"key{next(self.numbers)}"}
        params |= {"expectedRevision": self.seen[side]} if careful else {}
        if self.is_locked_out(side, "session/append", **params):
            return
        if careful and self.seen[side] < self.changed_at:
            self.seen[side] = refused("revisionConflict", chat.call, "session/append", **params).data["revision"]
            return
        result, ids = chat.call("session/append", **params), range(self.next_item, self.next_item + len(messages))
        assert result["itemIds"] == list(ids)
        self.next_item = ids.stop
        self.sent_with_key.append((params, result))
        self.changed(side, "append", result["revision"], (*self.said, *zip(ids, messages, strict=True)))

    @rule(side=sides, careful=st.booleans())
    def say(self, side, careful=False):
        self.append(side, [self.chats[side].build.user(self.text(20))], careful=careful)

    @rule(side=sides, rounds=st.sampled_from([1, 2, 4, 30]))
    def work(self, side, rounds):
        build, messages = self.chats[side].build, []
        for _ in range(rounds):
            call = f"call{next(self.numbers)}", "read", {}
            messages += [*build.reply(calls=[call]), build.result(call[0], self.text(20 if rounds == 30 else 300))]
        self.append(side, messages)

    @rule(side=sides, rng=chance)
    def retry(self, side, rng):
        if self.sent_with_key:
            params, result = rng.choice(self.sent_with_key)
            assert self.chats[side].call("session/append", **params) == result

    @rule(side=sides)
    def prepare(self, side):
        if not self.is_locked_out(side, "context/prepare"):
            shown = labels(self.chats[side].prepare(deadlineMs=0)["messages"])
            assert set(shown) <= set(labels(self.said)), "a text of another branch"
            tasks = [message for _, message in self.said if message["role"] == "user"]
            assert set(labels(tasks[-1:])) <= set(shown)

    @rule()
    def summaries_arrive(self):
        self.model.release()
        self.chats[0].settle()
        self.model.free.clear()

    @rule(side=sides, force=st.booleans())
    def begin_turn(self, side, force):
        if force or not self.is_locked_out(side, "turn/begin"):
            self.chats[side].call("turn/begin", force=force)
            self.holder = side

    @rule(side=sides)
    def end_turn(self, side):
        if not self.is_locked_out(side, "turn/end"):
            self.chats[side].call("turn/end")
            self.holder = None

    @rule(side=sides, rng=chance)
    def rewind(self, side, rng):
        """To an item, or to a revision, which may undo a rewind."""
        if len(self.said) > 1 and rng.random() < 0.6:
            at = rng.randrange(max(len(self.said) - 8, 1), len(self.said))
            where, said = {"beforeItem": self.said[at][0]}, self.said[:at]
        else:
            revision = rng.choice(list(self.past)[-5:])
            where, said = {"toRevision": revision}, self.past[revision]
        if said and said != self.said and not self.is_locked_out(side, "session/rewind", **where):
            self.changed(side, "rewind", self.chats[side].call("session/rewind", **where)["revision"], said)

    @rule(side=sides)
    def both_move_to_a_fork(self, side):
        self.parents[self.chats[side].id] = self.said
        fork = self.chats[side].fork()
        self.chats = [fork.seen_from(chat.wire) for chat in self.chats]
        self.begin_session()

    @rule(side=sides)
    def window_is_reopened(self, side):
        self.chats[side].wire.close()
        if self.holder == side:
            other, self.holder = self.chats[1 - side], None
            until(lambda: not other.status().get("turnHeld"))
        self.chats[side] = self.chats[side].seen_from(self.daemon.window(self.model))
        self.listen_afresh()

    @precondition(lambda self: len(self.sent_with_key) > 3 and not self.was_killed)  # A start takes seconds.
    @rule()
    def daemon_is_killed(self):
        self.was_killed = True
        self.daemon.restart()
        self.model, self.holder = LateModel(), None
        self.chats = [chat.seen_from(self.daemon.window(self.model)) for chat in self.chats]
        self.listen_afresh()

    @invariant()
    def both_see_the_same_transcript_and_changes(self):
        for side, chat in enumerate(self.chats):
            assert chat.transcript() == [message for _, message in self.said]
            assert self.heard(side)[self.heard_before[side] :] == self.due


@pytest.mark.timeout(0 if EXAMPLES else 300)
def test_two_windows_agree_with_the_reference_after_every_step():
    run = settings(
        max_examples=EXAMPLES or 6,
        derandomize=not EXAMPLES,
        database=None,
        stateful_step_count=60,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(Windows, settings=run)
