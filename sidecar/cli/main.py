"""The entry point, and the table of subcommands."""

import sys

COMMANDS: dict[str, tuple[str, str]] = {
    "connect": ("sidecar.cli.connect:connect", "Join an editor to the shared daemon, starting it if needed."),
    "demo": ("sidecar.cli.demo:demo", "Watch a scripted agent outgrow its window. Needs no key."),
    "serve": ("sidecar.cli.serve:serve", "Run the daemon in the foreground."),
    "stop": ("sidecar.cli.stop:stop", "Stop the shared daemon."),
}
"""By name: where the click command is, and its line in `sidecar --help`."""


def main() -> None:
    if sys.argv[1:] == ["connect"]:  # An editor waits for this one, so it does without click.
        from sidecar.cli.forwarder import forward

        forward()

    from sidecar.cli.group import command_group

    command_group(COMMANDS)(prog_name="sidecar")
