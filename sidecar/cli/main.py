"""The entry point, and the table of subcommands."""

import gc
import sys

COMMANDS: dict[str, dict[str, tuple[str, str]]] = {
    "Look inside a session": {
        "list": ("listing:list_sessions", "List the stored sessions, newest first."),
        "status": ("status:status", "Show what fills a session's window."),
        "forgot": ("forgot:forgot", "List what a compaction kept, and what left."),
        "cost": ("spending:cost", "Show what sessions cost, and what the sidecar saved."),
        "show": ("show:show", "Print the request as it stands, or a range of items."),
        "search": ("search:search", "Find where something was said, in one session or in all."),
        "segments": ("segments:segments", "List what each compaction set aside, or print it."),
        "explain": ("explain:explain", "Say where an item is now, and which step put it there."),
        "watch": ("watch:watch", "Follow a session as it changes."),
        "report": ("report:report", "Write a page that shows a session's context over time."),
    },
    "Change a session": {
        "compact": ("session_commands:compact", "Replace the older history with a summary now."),
        "pin": ("session_commands:pin", "Keep a text or an item in every request."),
        "unpin": ("session_commands:unpin", "Remove a pin."),
        "reset": ("session_commands:reset", "Forget the limits that were learned from the provider."),
        "rewind": ("session_commands:rewind", "Go back to an earlier point."),
        "fork": ("session_commands:fork", "Copy a session, whole or up to a point."),
        "redact": ("session_commands:redact", "Remove a secret from a session's files, for good."),
        "delete": ("session_commands:delete", "Delete sessions."),
    },
    "Work with other agents": {
        "run": ("run:run", "Run a coding agent, and keep its conversation within the window."),
        "proxy": ("proxy:proxy", "Manage the context of any agent that takes a base URL."),
        "import": ("importing:import_", "Bring in conversations from your agents' logs."),
        "export": ("exporting:export", "Write a session's messages as JSON or Markdown."),
        "replay": ("replay:replay", "Try settings on a transcript, and store nothing."),
        "mcp": ("mcp:mcp", "Let an MCP agent search and read sessions."),
    },
    "Set up and run": {
        "demo": ("demo:demo", "Watch a scripted agent outgrow its window. Needs no key."),
        "config": ("config:config", "Show each setting, and where it came from."),
        "doctor": ("doctor:doctor", "Check the install, the daemon and the stored sessions."),
        "gc": ("gc:gc", "Free disk space, and on request delete old sessions."),
        "connect": ("connect:connect", "Join an editor to the shared daemon, starting it if needed."),
        "serve": ("serve:serve", "Run the daemon in the foreground."),
        "stop": ("stop:stop", "Stop the shared daemon."),
    },
}
"""By heading and name: where in this package the click command is, and its line in `sidecar --help`."""


def main() -> None:
    if sys.argv[1:] == ["connect"]:  # An editor waits for this one, so it does without click.
        from sidecar.cli.forwarder import forward

        forward()

    from sidecar.cli.group import command_group

    try:
        # On Windows, click would replace `*`, `~` and `%NAME%` in every argument, even in a prompt or a search.
        command_group(COMMANDS)(prog_name="sidecar", windows_expand_args=False)
    finally:
        gc.freeze()  # Or Python's exit searches every loaded module for cycles, which a short command notices.
