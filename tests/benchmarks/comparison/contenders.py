"""The daemon, a sketch of Codex's policy, and the loop that scores a contender."""

import random
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from sidecar_client import Client, Model
from sidecar_protocol import CompleteResult
from tests.benchmarks.comparison.logs import Message, from_json, steps
from tests.benchmarks.comparison.scores import Score, size, tokens
from tests.support.host import until
from tests.support.places import isolated_environment

_FILLER = "one part was read and another changed after which all work seemed fine so it carried on from there"
_SENTENCE = 10  # Tokens.


def stand_in(length, seed):
    """A summary that names nothing. A quarter of it is the current state, marked as the daemon's prompt asks."""
    shuffled = random.Random(seed)
    sentences = [" ".join(shuffled.sample(_FILLER.split(), _SENTENCE - 1)) + "." for _ in range(length // _SENTENCE)]
    history = len(sentences) * 3 // 4
    return f"{' '.join(sentences[:history])}\n<current>\n{' '.join(sentences[history:])}\n</current>"


def replay(contender, messages, window, summary_tokens):
    score = Score(window)

    def summarize(prompt):
        summary = stand_in(summary_tokens, seed=score.totals["summaries"])
        score.add_summary(prompt, Message("assistant", summary))
        return summary

    with contender(window, summarize) as next_request:
        for new, reply in steps(messages):
            score.add_history(new)
            score.add_request(next_request(new), reply)
    return score.totals


@contextmanager
def sidecar(window, summarize):
    """A private daemon with its defaults. Each step waits for any summary under way, so that every run is the same."""

    def complete(params, _cancelled):
        return CompleteResult(summarize(from_json(params.messages)), "stop")

    def settle():
        until(lambda: not (summarize and session.status().compacting))

    def next_request(new):
        session.append([message.as_json() for message in new])
        settle()
        request = session.prepare().messages
        settle()
        return from_json(request)

    with TemporaryDirectory() as home:
        environment = isolated_environment(home, PYTHONPATH="")
        with Client(private=True, env=environment, complete=summarize and complete) as client:
            session = client.open(dialect="openai-chat", model=Model("gpt-4o", window, 0))
            yield next_request


def sidecar_without_model(window, _summarize):
    return sidecar(window, None)


@contextmanager
def keep_user_text(window, summarize):
    """At 90% of the window, all gives way to one summary and the user's newest messages."""
    history = []

    def next_request(new):
        history.extend(_with_fillers(new))
        if size(history) >= 0.9 * window:
            summary = summarize([*history, Message("user", "Write a summary.")])
            typed = [each for each in history if each.role == "user" and each not in summaries]
            summaries.add(latest := Message("user", summary))
            system = [each for each in history if each.role == "system"]
            history[:] = [*system, *_newest(typed, min(window // 4, 20_000)), latest]
        return list(history)

    summaries = set()
    yield next_request


def _with_fillers(messages):
    answered = {message.answers for message in messages}
    for message in messages:
        yield message
        yield from (Message("tool", "aborted", answers=call.id) for call in message.calls if call.id not in answered)


def _newest(messages, room):
    kept = []
    for message in reversed(messages):
        if tokens(message) <= room - size(kept):
            kept.append(message)
    return kept[::-1]
