"""The entry point, and the table of subcommands."""

import sys

COMMANDS: dict[str, tuple[str, str]] = {
    "compact": ("sidecar.cli.changing:compact", "Replace the older history with a summary now."),
    "config": ("sidecar.cli.config:config", "Show each setting, and where it came from."),
    "connect": ("sidecar.cli.connect:connect", "Join an editor to the shared daemon, starting it if needed."),
    "delete": ("sidecar.cli.removing:delete", "Delete sessions."),
    "demo": ("sidecar.cli.demo:demo", "Watch a scripted agent outgrow its window. Needs no key."),
    "doctor": ("sidecar.cli.doctor:doctor", "Check the install, the daemon and the stored sessions."),
    "explain": ("sidecar.cli.explain:explain", "Say where an item is now, and which step put it there."),
    "export": ("sidecar.cli.exporting:export", "Write a session's messages as JSON or Markdown."),
    "fork": ("sidecar.cli.changing:fork", "Copy a session, whole or up to a point."),
    "import": ("sidecar.cli.importing:import_", "Bring in a conversation from another agent's log."),
    "list": ("sidecar.cli.listing:list_sessions", "List the stored sessions, newest first."),
    "mcp": ("sidecar.cli.mcp:mcp", "Let an MCP agent search and read sessions."),
    "pin": ("sidecar.cli.changing:pin", "Keep a text or an item in every request."),
    "redact": ("sidecar.cli.removing:redact", "Remove a secret from a session's files, for good."),
    "replay": ("sidecar.cli.replaying:replay", "Try settings on a transcript, and store nothing."),
    "report": ("sidecar.cli.report:report", "Write a page that shows a session's context over time."),
    "rewind": ("sidecar.cli.changing:rewind", "Go back to an earlier point."),
    "search": ("sidecar.cli.reading:search", "Search one session, or all."),
    "segments": ("sidecar.cli.reading:segments", "List what each compaction set aside, or print one segment."),
    "serve": ("sidecar.cli.serve:serve", "Run the daemon in the foreground."),
    "show": ("sidecar.cli.reading:show", "Print the request as it stands, or a range of items."),
    "status": ("sidecar.cli.status:status", "Show what fills a session's window."),
    "stop": ("sidecar.cli.stop:stop", "Stop the shared daemon."),
    "unpin": ("sidecar.cli.changing:unpin", "Remove a pin."),
    "watch": ("sidecar.cli.watch:watch", "Follow a session as it changes."),
}
"""By name: where the click command is, and its line in `sidecar --help`."""


def main() -> None:
    if sys.argv[1:] == ["connect"]:  # An editor waits for this one, so it does without click.
        from sidecar.cli.forwarder import forward

        forward()

    from sidecar.cli.group import command_group

    command_group(COMMANDS)(prog_name="sidecar")
