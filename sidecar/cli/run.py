"""`sidecar run`."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import click

from sidecar.agents import generic, process
from sidecar.agents.launch import RECALL_URL_VARIABLE, CannotProxy, Invocation, Plan
from sidecar.agents.registry import LAUNCHERS
from sidecar.cli import terminal
from sidecar.cli.proxy import upstream_option, window_option

_NOT_FOUND = 127  # As a shell reports it.


@click.command(
    cls=terminal.Command,
    context_settings={"allow_interspersed_args": False},
    epilog=terminal.examples(
        "sidecar run -- codex",
        "sidecar run --window 100000 -- claude --continue",
        "sidecar run --upstream http://localhost:11434/v1 --window 32768 -- python agent.py",
    ),
)
@upstream_option
@window_option
@click.argument("command", metavar="-- AGENT [ARGS]...", nargs=-1, required=True)
def run(upstream: str | None, window: int | None, command: tuple[str, ...]) -> None:
    """Run an agent through a proxy that keeps its conversation within the window.

    claude, codex, gemini, opencode, pi and qwen keep their provider and login, and get the recall tools. Any other
    command gets ANTHROPIC_BASE_URL, GOOGLE_GEMINI_BASE_URL and OPENAI_BASE_URL. No configuration file is changed.
    """
    if not process.find(command[0]):
        terminal.warn(f"Cannot run {command[0]!r}: there is no such program, or it is not executable.")
        sys.exit(_NOT_FOUND)
    invocation = Invocation(command[0], command[1:], dict(os.environ), Path.cwd(), upstream)
    name = process.name_of(command[0])
    try:
        plan = LAUNCHERS.get(name, generic.plan)(invocation)
    except CannotProxy as reason:
        if upstream:  # Without the proxy, the key for this upstream would go elsewhere.
            raise terminal.Failure(str(reason)) from None
        terminal.warn(f"Running {name} without the proxy. {reason}")
        process.exit_as(process.run(command, invocation.environment))
    for note in plan.notes:
        terminal.warn(note)
    process.exit_as(_run_proxied(invocation, plan, name if name in LAUNCHERS else None, window))


def _run_proxied(invocation: Invocation, plan: Plan, agent: str | None, window: int | None) -> int:
    from sidecar.proxy.server import ProxyConfig, running

    held: list[str] = []
    config = ProxyConfig(
        plan.upstreams,
        window=window,
        agent_window=None if window else plan.agent_window,
        agent=agent,
        recall=plan.hides_tools,
        workspace=str(invocation.cwd),
        # The screen is the agent's until it ends.
        warn=held.append if sys.stderr is None or sys.stderr.isatty() else terminal.warn,
    )
    # On Windows, a program that the agent left running may hold one of the files.
    scratch = tempfile.TemporaryDirectory(prefix="sidecar-run-", ignore_cleanup_errors=True)
    with scratch as folder, running(config) as proxy:
        launch = plan.launch(proxy, Path(folder))
        environment = {**invocation.environment, **launch.environment, RECALL_URL_VARIABLE: proxy.recall_url}
        status = process.run([invocation.program, *launch.arguments], environment | _loopback_exemption(environment))
    totals = proxy.totals()
    counts = terminal.counted(totals.sessions, "session"), terminal.counted(totals.compactions, "compaction")
    with suppress(OSError, AttributeError):  # The terminal may be gone, or standard error closed from the start.
        for line in [*held, f"{', '.join(counts)}, {terminal.counted(totals.tokens_saved, 'token')} saved"]:
            terminal.warn(line)
    return status


def _loopback_exemption(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that keep the agent from asking the user's HTTP proxy for ours."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    return {} if exempt == "*" else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt or ''},127.0.0.1".lstrip(","))
