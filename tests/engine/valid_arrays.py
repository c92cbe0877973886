"""Random arrays that a provider accepts, full of what we have never heard of."""

from itertools import count

from tests.support.checkers.builders import BUILDERS
from tests.support.core import prose

RULES = "# AGENTS.md instructions for /src\n\n<INSTRUCTIONS>Use tabs.</INSTRUCTIONS>"


class ValidArray:
    """Each step is the messages between two requests. `sizes` are the tokens that a result may have."""

    def __init__(self, dialect, rng, sizes):
        self.dialect, self.say, self.rng, self.sizes = dialect, BUILDERS[dialect], rng, sizes
        self._numbers, self._open = count(), []

    def first_step(self):
        leading = {
            "anthropic": [
                self._effort(),
                {"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]},
            ],
            "openai-chat": [self.say.system(self._text()), self._developer(), *self.say.reply("Hello.")],
            "openai-responses": [self._unknown() | {"role": "developer"}, self._developer(), self._unknown()],
            "gemini": [],
        }[self.dialect]
        return self._decorated([*self._some(leading), *self._user_turn()])

    def step(self, thinking=None):
        calls = [(f"c{next(self._numbers)}", "bash", {"n": 1.0}) for _ in range(self.rng.choice([0, 1, 1, 3]))]
        reply = self.say.reply(self._text(), calls, thinking or self.rng.choice([None, self._text()]))
        results = [self.say.result(call[0], prose(self.rng.choice(self.sizes))) for call in calls]
        if self.dialect == "gemini":
            reply[0]["parts"] += self._some([self._unknown()])
            results = [self.say.user([each["parts"][0] for each in results])] if results else []
        self.rng.shuffle(results)
        if self.dialect == "anthropic":
            reply[0]["content"] += self._some([self._unknown()])
            if results and self.rng.random() < 0.5:
                results = [self.say.user([each["content"][0] for each in results])]
        elif self.dialect == "openai-responses":
            results = self._loosened(reply, results)
        return self._decorated([*reply, *results, *(self._asides() if calls else self._user_turn())])

    def _loosened(self, reply, results):
        """Responses takes other items between a call and its output, and an async call's output at any time."""
        due, self._open = self._open, []
        if results and self.rng.random() < 0.3:
            self._open.append(results.pop())
            reply[:] = [
                each | {"async": True} if each.get("call_id") == self._open[0]["call_id"] else each for each in reply
            ]
        mixed = [*due, *results, *self._some([self._unknown(), self._developer()])]
        return self.rng.sample(mixed, len(mixed))

    def _user_turn(self):
        content = [self.say.text_part(self._text()), *self._some([self._unknown(), self.say.image_part()])]
        before = self._some([self.say.user(RULES), self.say.user(self._text())])
        return [*before, self.say.user(self.rng.choice([content, self._text()])), *self._asides()]

    def _asides(self):
        reminder = self.say.user(f"<system-reminder>{self._text()}</system-reminder>")
        if self.dialect == "gemini":  # It has no system messages.
            return self._some([reminder])
        clearing = self.say.system(self._text()) | {"clear_at": "next_user_message"}
        others = {
            "anthropic": [self._effort(), self.say.system([self._unknown()]), clearing],
            "openai-chat": [self.say.user(""), *self.say.reply("Yes."), {"role": "assistant", "content": ""}, reminder],
            "openai-responses": [self._unknown(), self.say.user("")],
        }
        return self._some([reminder, self.say.system(self._text()), *others[self.dialect]])

    def _decorated(self, messages):
        extras = [{}, {}, {"x_vendor": {"nested": [None, 1.5, "é"]}}, {"x_empty": None}]
        return [message | self.rng.choice(extras) for message in messages]

    def _some(self, choices):
        return [each for each in choices if self.rng.random() < 0.25]

    def _text(self):
        return f"text{next(self._numbers)}x"

    def _unknown(self):
        kind, value = self.rng.choice(["hologram", "setting_v9"]), self._text()
        return {kind: {"value": value}} if self.dialect == "gemini" else {"type": kind, "value": value}

    def _developer(self):
        return {"role": "developer", "content": self._text()}

    def _effort(self):
        return {"role": "system", "content": [], "output_config": {"effort": self.rng.choice(["low", "high"])}}
