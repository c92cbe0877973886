"""What a contender's requests would cost, and what they lack."""

import json
import re
from collections import Counter
from functools import cache
from itertools import takewhile

from sidecar.cost import CACHE_READ, CACHE_WRITE
from tests.support.core import vocabulary

OUTPUT = 5  # The price of a token that a model writes, where one that it reads uncached costs 1.
_FRAMING = 4  # Tokens around a message.
_SLICE = 10_000  # Characters. The tokenizer cannot take a huge run of one character at once.
_LONG_LINE = 40
_TASK_OPENING = 200
_NAME = re.compile(r"\b(?=\w*(?:[a-z][A-Z]|[^\W_]_[^\W_]))\w{6,80}\b|\b[\w-]{3,80}\.[a-z]{2,4}\b(?![(.])", re.ASCII)
_NUMBERING = re.compile(r"^ *\d+(?:\t|→|:)", re.MULTILINE)


@cache
def tokens(message):
    text = _words(message)
    return _FRAMING + sum(
        len(vocabulary().encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE)
    )


def size(messages):
    return sum(map(tokens, messages))


@cache
def _words(message):
    """The text, and the values that the calls pass."""
    return "\n".join([message.text, *(each for call in message.calls for each in _values(json.loads(call.arguments)))])


def _values(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values(each)
    else:
        yield str(value)


@cache
def _quotable(message):
    """What an agent copies rather than makes up, by kind."""
    lines = map(str.strip, _NUMBERING.sub("", _words(message)).splitlines())
    return {"names": set(_NAME.findall(_words(message))), "lines": {line for line in lines if len(line) >= _LONG_LINE}}


def has_broken_pair(request):
    """Whether a call lacks a result straight after it, or a result lacks its call."""
    unanswered = Counter()
    for message in request:
        if unanswered[message.answers]:
            unanswered[message.answers] -= 1
        elif message.role == "tool" or unanswered.total():
            return True
        else:
            unanswered = Counter(call.id for call in message.calls)
    return unanswered.total() > 0


class Score:
    """Of one contender on one log. `totals` can be added to those of other logs."""

    def __init__(self, window):
        self.totals = Counter()
        self._window, self._cached, self._task = window, [], ""
        self._seen = {"names": set(), "lines": set()}

    def add_history(self, messages):
        for message in messages:
            for kind, found in _quotable(message).items():
                self._seen[kind] |= found
            if message.role == "user" and not message.text.lstrip().startswith("<"):  # Agents tag their own.
                self._task = message.text.strip()[:_TASK_OPENING]

    def add_summary(self, prompt, summary):
        self.totals.update(summaries=1, cost=self._price(prompt, 1) + OUTPUT * tokens(summary))

    def add_request(self, request, reply):
        self.totals.update(
            requests=1,
            too_large=int(size(request) > self._window),
            broken=int(has_broken_pair(request)),
            without_task=int(not any(self._task in message.text for message in request)),
            cost=self._price(request, CACHE_WRITE),
        )
        self._cached = request
        for kind, quoted in _quotable(reply._replace(text="")).items():
            needed = quoted & self._seen[kind]
            missing = needed.difference(*(needed & _quotable(message)[kind] for message in request))
            self.totals.update({f"{kind}_needed": len(needed), f"{kind}_missing": len(missing)})

    def _price(self, prompt, uncached):
        same = takewhile(lambda pair: pair[0] == pair[1], zip(prompt, self._cached, strict=False))
        cached = size(message for message, _ in same)
        return CACHE_READ * cached + uncached * (size(prompt) - cached)
