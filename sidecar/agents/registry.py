"""The launchers, by the name of the agent's program."""

from collections.abc import Callable

from sidecar.agents import claude, codex, gemini, opencode, pi, qwen
from sidecar.agents.launch import Invocation, Plan

LAUNCHERS: dict[str, Callable[[Invocation], Plan]] = {
    "claude": claude.plan,
    "codex": codex.plan,
    "gemini": gemini.plan,
    "opencode": opencode.plan,
    "pi": pi.plan,
    "qwen": qwen.plan,
}
