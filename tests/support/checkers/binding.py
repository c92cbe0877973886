"""An Anthropic model that binds each thinking block to the prompt before it."""

import hashlib
import json
from itertools import count

from tests.support.checkers.anthropic import THINKING, check, merged
from tests.support.checkers.blocks import flattened, listed, unmarked

BOUND_ELSEWHERE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class BindingModel:
    """A block is valid while system, tools and all other blocks before it are unchanged, and while the thinking
    before it is either the block that it followed when it was made, or none at all."""

    def __init__(self):
        self._signed = {}
        self._numbers = count(1)

    def think(self, messages, system=None, tools=None, text="Let me see."):
        """Accepts the request, and returns the thinking block that opens the reply."""
        prefix, previous = self.accept(messages, system, tools)
        block = {"type": "thinking", "thinking": text, "signature": f"sig{next(self._numbers)}-{prefix[:16]}"}
        self._signed[block["signature"]] = (text, prefix, previous)
        return block

    def accept(self, messages, system=None, tools=None):
        """Raises AssertionError with the provider's words. Returns the prefix's hash and its last signature."""
        check(merged(messages, "user", "assistant"), system, tools, strict_roles=False)
        tools = [tool for tool in tools or [] if not tool.get("defer_loading")]
        prefix = hashlib.sha256(canonical([unmarked(listed(system)), sorted(map(canonical, unmarked(tools)))]))
        previous = None
        for role, block in flattened("anthropic", messages):
            if block.get("type") not in THINKING:
                prefix.update(canonical([role, block]))
                continue
            signature = block.get("signature")
            assert signature in self._signed, "Invalid `signature` in `thinking` block"
            text, its_prefix, its_previous = self._signed[signature]
            assert block["thinking"] == text, "`thinking` blocks cannot be modified"
            assert its_prefix == prefix.hexdigest() and previous in (None, its_previous), BOUND_ELSEWHERE
            previous = signature
        return prefix.hexdigest(), previous


def canonical(value):
    return json.dumps(value, sort_keys=True, default=bytes.decode).encode()
