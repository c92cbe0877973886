"""A provider whose models each refuse other things in a history, in words that say more or less."""

import json
import re
from typing import NamedTuple

from tests.machine.reference import request_tokens
from tests.support.checkers.builders import png

DAMAGED = png(77, 77, 600)
# What a model may refuse: the pattern by which it shows in a message, and the words for it.
FAULTS = {
    "damaged image": (re.escape(DAMAGED), "Could not process image"),
    "any image": ("base64|inlineData", "This model does not support image input"),
    "reasoning": ("Foreign thought", "The reasoning could not be verified"),
    "field": ('"x_extra"', "x_extra: Extra inputs are not permitted"),
    "call": ('"bad.name"', "The name of a tool call does not match the pattern"),
}
FILTERED = "BADWORD"
_PLACES = {"openai-responses": "input[{}]", "gemini": "contents[{}]"}
WORDINGS = ("place and words", "words", "place", "vague")
OUTAGES = (
    (401, "Incorrect API key provided"),
    (400, "Your credit balance is too low"),
    (429, "You exceeded your current quota"),
    (500, None),
    (529, "Overloaded"),
)


class Model(NamedTuple):
    """`window` is the real one, which the host does not know."""

    name: str
    faults: list[str]
    wording: str
    window: int
    has_filter: bool

    @classmethod
    def random(cls, rng, name):
        faults = rng.sample(list(FAULTS), rng.choice([0, 1, 1, 2, 5]))
        return cls(name, faults, rng.choice(WORDINGS), rng.choice([10**6, 10**6, 3000]), rng.random() < 0.4)

    def refusal(self, dialect, request):
        """The message of a 400, or None."""
        if (tokens := request_tokens(request.messages)) > self.window:
            figures = f": {tokens} tokens > {self.window} maximum" if "place" in self.wording else ""
            return f"prompt is too long{figures}"
        for at, message in enumerate(request.messages):
            for mark, words in map(FAULTS.get, self.faults):
                if re.search(mark, json.dumps(message)):
                    place = _PLACES.get(dialect, "messages.{}").format(at)
                    said = [text for kind, text in (("place", place), ("words", words)) if kind in self.wording]
                    return ": ".join(said) or "Invalid request"
        return "Content Exists Risk" if self.has_filter and FILTERED in request.text else None
