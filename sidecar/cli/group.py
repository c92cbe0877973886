"""A click group that lists its subcommands without importing them."""

from collections.abc import Mapping
from pkgutil import resolve_name

import click

from sidecar.version import VERSION


def command_group(table: Mapping[str, tuple[str, str]]) -> click.Group:
    """`table` gives each command's `module:attribute` and its line of help."""

    class LazyGroup(click.Group):
        def resolve_command(
            self, ctx: click.Context, args: list[str]
        ) -> tuple[str | None, click.Command | None, list[str]]:
            if args[0] in table:
                self.add_command(resolve_name(table[args[0]][0]), args[0])
            return super().resolve_command(ctx, args)

    listed = [click.Command(name, short_help=summary) for name, (_, summary) in table.items()]

    @click.group(cls=LazyGroup, commands=listed, context_settings={"help_option_names": ["-h", "--help"]})
    @click.version_option(VERSION, message="%(prog)s %(version)s")
    def sidecar() -> None:
        """Keeps a coding agent's conversation valid, within the window and on task."""

    return sidecar
