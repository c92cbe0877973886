"""SIGKILL under load. SIDECAR_TEST_KILLS sets the number of kills, and `pytest -s` shows what was in flight.

The kernel outlives the process, so this cannot see a missing fsync: tests/storage/test_crashes.py does that.
"""

import json
import os
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple

import pytest

from tests.support.checkers import DIALECTS
from tests.support.checkers.builders import BUILDERS
from tests.support.host import OPTIONS, Chat, Summarizer, files_holding, model_of, prose, text_of
from tests.support.wire import TIMEOUT, Wire

KILLS = int(os.environ.get("SIDECAR_TEST_KILLS", "12"))
WINDOW = 6000
MOST_MESSAGES = 120
MOST_SESSIONS = 2
SECRET = re.compile(r"secret-\d+-end")
SIGNATURE = re.compile(r'"(signature|thoughtSignature)": "\w*"')


def comparable(messages):
    """Redacting a thought voids its signature, and redacting a call's arguments drops their white space."""
    return SIGNATURE.sub("", text_of(messages)).replace(": ", ":")


class Call(NamedTuple):
    """`after` is every session's transcript once the call has landed."""

    method: str
    params: dict
    after: dict


class Agent:
    """Makes one call at a time on its own sessions, and keeps the reference: their transcripts, as plain lists."""

    def __init__(self, home, dialect, seed):
        self.home, self.dialect, self.say = home, dialect, BUILDERS[dialect]
        self.name, self.rng, self.numbers = f"agent{seed}", random.Random(seed), count(1)
        self.transcripts, self.revisions, self.receipts = {}, {}, {}
        self.in_flight = None

    def work(self, wire, on_reply):
        while True:
            self.in_flight = self.next_call()
            self.finish(wire)
            on_reply()

    def finish(self, wire):
        call = self.in_flight
        result, session = wire.call(call.method, call.params), call.params["sessionId"]
        self.transcripts, self.in_flight = call.after, None
        self.revisions[session] = result.get("revision", self.revisions.get(session, 0))
        if call.method == "session/append":
            self.receipts[session] = call.params, result

    def next_call(self):
        rng, now, new = self.rng, self.transcripts, f"{self.name}-{next(self.numbers)}"
        if not now:
            params = {"sessionId": new, "dialect": self.dialect, "model": model_of(WINDOW), "options": OPTIONS}
            return Call("session/open", params, {new: []})
        session = rng.choice(list(now))
        messages, on = now[session], {"sessionId": session}
        if len(now) > MOST_SESSIONS or len(messages) > MOST_MESSAGES:
            return Call("session/delete", on, {name: each for name, each in now.items() if name != session})
        turns = [index for index, each in enumerate(messages) if '"Task ' in text_of(each)]
        turn = rng.randint(max(1, len(turns) - 3), max(1, len(turns)))
        secrets = SECRET.findall(text_of(messages))
        match rng.choices(["append", "prepare", "compact", "rewind", "fork", "redact"], [12, 6, 1, 1, 1, 1])[0]:
            case "prepare" if messages:
                return Call("context/prepare", on, now)
            case "compact" if messages:
                return Call("context/compact", on, now)
            case "rewind" if turns:
                return Call("session/rewind", on | {"toTurn": turn}, now | {session: messages[: turns[turn - 1]]})
            case "fork" if turns:
                params = on | {"toTurn": turn, "newSessionId": new}
                return Call("session/fork", params, now | {new: messages[: turns[turn - 1]]})
            case "redact" if secrets:
                text = rng.choice(secrets)
                redacted = json.loads(text_of(messages).replace(text, "[redacted]"))
                return Call("session/redact", on | {"text": text}, now | {session: redacted})
        added = self.new_messages(starts_turn=not messages or rng.random() < 0.3)
        return Call(
            "session/append", on | {"messages": added, "idempotencyKey": new}, now | {session: messages + added}
        )

    def new_messages(self, starts_turn):
        number = next(self.numbers)
        secret = f"secret-{number}-end"
        reply = self.say.reply("I look.", [(f"call_{number}", "read_file", {"path": secret})], f"Use {secret}.")
        result = self.say.result(f"call_{number}", f"{secret} {prose(self.rng.choice([20, 500, 500, 900, 20_000]))}")
        return [*[self.say.user(f"Task {number}.")] * starts_turn, *reply, result]

    def verify(self, wire, stored, tally):
        """The call in flight has landed whole or not at all, and all before it is there."""
        chats = [Chat(wire, name, self.dialect) for name in stored if name.startswith(f"{self.name}-")]
        for chat in chats:
            opened = chat.call("session/open")
            assert opened["revision"] >= self.revisions.get(chat.id, 0)
            for warning in opened.get("warnings", ()):
                assert "unfinished line" in warning
                tally["unfinished lines"] += 1
        found = {chat.id: comparable(chat.transcript()) for chat in chats}
        if call := self.in_flight:
            has_landed = found == {name: comparable(each) for name, each in call.after.items()}
            outcome = "in flight" if call.after == self.transcripts else "landed" if has_landed else "not landed"
            tally[f"{call.method} {outcome}"] += 1
            self.transcripts = call.after if has_landed else self.transcripts
            if has_landed and call.method == "session/redact":
                assert not files_holding(self.home / "sessions" / call.params["sessionId"], call.params["text"])
        assert found == {name: comparable(each) for name, each in self.transcripts.items()}
        if call and call.method == "session/append":
            self.finish(wire)  # As a host would, not knowing whether it landed.
        self.in_flight = None
        for chat in chats:
            self.verify_use(chat)

    def verify_use(self, chat):
        if receipt := self.receipts.get(chat.id):
            assert chat.wire.call("session/append", receipt[0]) == receipt[1]
        messages = self.transcripts[chat.id]
        assert comparable(chat.transcript()) == comparable(messages)
        if messages:
            sent, task = chat.sent(), re.findall(r"Task \d+\.", text_of(messages))[-1]
            assert task in sent and chat.found(task)
            assert set(SECRET.findall(sent)) <= set(SECRET.findall(text_of(messages)))
            assert set(re.findall(r"[/\\]sessions[/\\]+([\w-]+)", sent)) <= {chat.id}
        assert all((self.home / each["path"]).exists() for each in chat.segments())


def work_until_killed(wire, agents, pool, rng):
    replies, is_killed = threading.Semaphore(0), threading.Event()

    def work(agent):
        try:
            agent.work(wire, replies.release)
        except (AssertionError, OSError):  # How a call ends when the process does.
            if not is_killed.is_set():
                raise

    working = [pool.submit(work, agent) for agent in agents]
    is_alive = all(replies.acquire(timeout=TIMEOUT) for _ in range(rng.randint(1, 60)))
    time.sleep(rng.uniform(0, 0.005))  # Away from the moment just after a reply.
    is_killed.set()
    wire.process.kill()
    for each in working:
        each.result()
    assert is_alive


@pytest.mark.timeout(60 + 10 * KILLS)
def test_a_kill_at_any_moment_loses_nothing_acknowledged_and_leaves_nothing_half_done(home, tmp_path):
    rng, tally = random.Random(KILLS), Counter()
    agents = [Agent(home, dialect, seed) for seed, dialect in enumerate(DIALECTS)]
    no_vocabulary = {"TIKTOKEN_CACHE_DIR": str(tmp_path)}
    with ThreadPoolExecutor(len(agents)) as pool:
        for kills in range(KILLS + 1):
            with Wire.spawn(home, env=no_vocabulary, complete=Summarizer()) as wire:
                listed = wire.call("session/list")
                assert "unreadable" not in listed
                for agent in agents:
                    agent.verify(wire, [row["sessionId"] for row in listed["sessions"]], tally)
                if kills < KILLS:
                    work_until_killed(wire, agents, pool, rng)
                    told = wire.notifications("session/compaction")
                    tally["compactions completed"] += sum(each["status"] == "completed" for each in told)
    print(f"\n{KILLS} kills", *(f"{number:6} {what}" for what, number in sorted(tally.items())), sep="\n")


@pytest.mark.parametrize("method", ["session/rewind", "session/fork"])
def test_going_back_to_before_a_redaction_sends_no_thinking_that_it_left_unsigned(daemon, method):
    """Found by the test above, which meets it only by chance."""
    chat = daemon.chat(dialect="anthropic")
    chat.append(*chat.build.reply("I look.", thinking="Use secret-1-end."))
    chat.say("Go on.")
    chat.call("session/redact", text="secret-1-end")
    chat.id = chat.call(method, toTurn=2).get("sessionId", chat.id)
    chat.say("Try again.")
    assert "I look." in chat.sent() and "thinking" not in chat.sent()
