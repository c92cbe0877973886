"""Random messages. Each text starts with a label of its own, by which it is found in a request."""

from itertools import count

from tests.machine.reference import Said
from tests.support.checkers.builders import BUILDERS, png
from tests.support.core import prose

SIZES = ([4, 4, 20, 20, 60, 200, 200, 700, 5000], [4, 20, 60, 120])


class Talk:
    """`sizes` are the tokens that a text may have. `calls` are the ids of the newest calls."""

    def __init__(self, dialect, sizes):
        self.dialect, self.say, self.sizes, self.numbers = dialect, BUILDERS[dialect], sizes, count(1)
        self.calls, self.server_call = [], None
        self.repeated_ids = ["again", "bash", "bash"] if dialect == "gemini" else ["again"]  # `bash` is no id at all.

    def text(self, rng, tokens=None):
        tokens = tokens or rng.choice(self.sizes)
        return prose(tokens, f"text{next(self.numbers)}x") + rng.choice(["", " 日本語 🙂", ' "a\\b"\r\nnew_name'])

    def reply_messages(self, rng, thinking):
        ids = [
            rng.choice([f"c{next(self.numbers)}"] * 4 + self.repeated_ids)
            for _ in range(rng.choice([0, 1, 1, 1, 2, 4]))
        ]
        calls = [(each, "bash", {"command": self.text(rng, rng.choice([4, 4, 400]))}) for each in ids]
        messages = self.say.reply(self.text(rng) if not calls or rng.random() < 0.4 else "", calls, thinking)
        self.calls = [*self.calls[-6:], *ids]
        if self.dialect == "openai-responses" and thinking:
            messages[1:] = [each | {"id": f"after_{messages[0]['id']}_{n}"} for n, each in enumerate(messages[1:])]
        if self.dialect == "anthropic":
            messages[0]["content"][bool(thinking) : bool(thinking)] = self.server_blocks(rng)
            if rng.random() < 0.3:
                messages = [{"role": "assistant", "content": [block]} for block in messages[0]["content"]]
        if self.dialect == "gemini" and rng.random() < 0.3:  # As the chunks of a stream.
            messages = [{"role": "model", "parts": [part]} for part in messages[0]["parts"]]
        return messages, ids

    def declaration(self, rng, text):
        if self.dialect == "openai-responses":
            return {"type": "not_invented_yet", "name": text} | rng.choice([{}, {"role": "developer"}])
        if self.dialect == "gemini":
            return self.say.system([{"notInventedYet": {"name": text}}])
        return self.say.system([{"type": "not_invented_yet", "name": text}])

    def server_blocks(self, rng):
        blocks = []
        for _ in range(2):
            if self.server_call and rng.random() < 0.7:
                blocks.append({"type": "web_search_tool_result", "tool_use_id": self.server_call, "content": []})
                self.server_call = rng.choice([None, None, None, self.server_call])
            elif rng.random() < 0.12:
                self.server_call = f"srvtoolu_{next(self.numbers)}"
                blocks.append({"type": "server_tool_use", "id": self.server_call, "name": "web_search", "input": {}})
        return blocks

    def results(self, rng, ids, may_steer):
        ids = rng.sample(ids, len(ids) - (bool(ids) and rng.random() < 0.15))
        messages = [self.say.result(each, self.text(rng)) for each in ids]
        if self.dialect not in ("anthropic", "gemini") or not ids or rng.random() < 0.5:
            return [Said(0, message) for message in messages]
        blocks = [block for message in messages for block in message.get("content") or message["parts"]]
        image = self.say.image_part(png(size=9000))
        if self.dialect == "gemini":
            blocks[0]["functionResponse"] |= rng.choice([{}, {"id": None}, {"willContinue": True}, {"parts": [image]}])
        else:
            blocks[0] |= rng.choice([{}, {}, {"status": "running"}, {"content": [image]}])
        if rng.random() < 0.3 and may_steer:
            words = self.text(rng, 4)
            return [Said(0, self.say.user([*blocks, self.say.text_part(words)]), "steer", words)]
        return [Said(0, self.say.user(blocks))]
