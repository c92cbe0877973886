"""Strict stand-ins for the providers. Invariant: nothing here imports `sidecar`, so the two cannot share a mistake."""

from tests.support.checkers import anthropic, gemini, openai_chat, openai_responses, sdk_types
from tests.support.checkers.binding import BindingModel
from tests.support.checkers.blocks import extends, unmarked

__all__ = ["DIALECTS", "BindingModel", "check", "check_body", "extends", "tolerated", "unmarked"]

_CHECKS = {
    "openai-chat": openai_chat.check,
    "anthropic": anthropic.check,
    "openai-responses": openai_responses.check,
    "gemini": gemini.check,
}
DIALECTS = tuple(_CHECKS)


def check(dialect_name, messages, system=None, tools=None, strict_roles=False):
    """Raises AssertionError, naming the rule, for a request that the provider would refuse."""
    _CHECKS[dialect_name](messages, system, tools, strict_roles)


def check_body(dialect_name, body, extra_fields=()):
    """`check` for all that a test server receives, after the official SDK's types.

    `extra_fields` are those that the server takes besides, at any depth, as one that imitates an API may.
    """
    sdk_types.check(dialect_name, body, extra_fields)
    messages = body.get("messages", body.get("input", body.get("contents")))
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    system = body.get("system", body.get("instructions", body.get("systemInstruction")))
    check(dialect_name, messages, system, body.get("tools"))


def tolerated(dialect_name, messages):
    """The request as a lenient server reads it: one that takes empty messages, and any order of roles."""
    if dialect_name != "anthropic":
        return [each | {"content": " "} if each.get("content") == "" else each for each in messages]
    turns = [each | {"role": "assistant"} if each["role"] == "system" else each for each in messages if each["content"]]
    return anthropic.merged([{"role": "user", "content": "."}, *turns], "user", "assistant")
