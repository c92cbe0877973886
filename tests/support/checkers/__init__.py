"""Strict stand-ins for the providers. Invariant: nothing here imports `sidecar`, so the two cannot share a mistake."""

from tests.support.checkers import anthropic, openai_chat, openai_responses
from tests.support.checkers.binding import BindingModel
from tests.support.checkers.blocks import extends, unmarked

__all__ = ["DIALECTS", "BindingModel", "check", "extends", "tolerated", "unmarked"]

_CHECKS = {"openai-chat": openai_chat.check, "anthropic": anthropic.check, "openai-responses": openai_responses.check}
DIALECTS = tuple(_CHECKS)


def check(dialect_name, messages, system=None, tools=None, strict_roles=False):
    """Raises AssertionError, naming the rule, for a request that the provider would refuse."""
    _CHECKS[dialect_name](messages, system, tools, strict_roles)


def tolerated(dialect_name, messages):
    """The request as a lenient server reads it: one that takes empty messages, and any order of roles."""
    if dialect_name != "anthropic":
        return [each | {"content": " "} if each.get("content") == "" else each for each in messages]
    turns = [each | {"role": "assistant"} if each["role"] == "system" else each for each in messages if each["content"]]
    return anthropic.merged([{"role": "user", "content": "."}, *turns], "user", "assistant")
