"""The click group, which lists its subcommands without importing them, and the examples that end each one's help."""

from collections.abc import Mapping
from pkgutil import resolve_name

import click

from sidecar.version import VERSION


def examples(*lines: str) -> str:
    return "\n".join(["\b\nExamples:", *(f"  {line}" for line in lines)])


_EXAMPLES = examples(
    "sidecar demo", "sidecar run -- codex", "sidecar status", "sidecar forgot", "sidecar search 'retry policy'"
)
_EPILOG = f"{_EXAMPLES}\n\n`sidecar COMMAND --help` says more about each."


def command_group(sections: Mapping[str, Mapping[str, tuple[str, str]]]) -> click.Group:
    """Builds the group. Under each heading, `sections` gives a command's `module:attribute` and its line of help."""
    table = {name: row for section in sections.values() for name, row in section.items()}

    class LazyGroup(click.Group):
        def resolve_command(
            self, ctx: click.Context, args: list[str]
        ) -> tuple[str | None, click.Command | None, list[str]]:
            if args[0] in table:
                self.add_command(resolve_name(f"{__package__}.{table[args[0]][0]}"), args[0])
            return super().resolve_command(ctx, args)

        def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
            width = max(map(len, table))
            for heading, section in sections.items():
                with formatter.section(heading):
                    formatter.write_dl([(name.ljust(width), summary) for name, (_, summary) in section.items()])

    listed = [click.Command(name, short_help=summary) for name, (_, summary) in table.items()]
    settings = {"help_option_names": ["-h", "--help"]}

    @click.group(cls=LazyGroup, commands=listed, context_settings=settings, epilog=_EPILOG)
    @click.version_option(VERSION, message="%(prog)s %(version)s")
    def sidecar() -> None:
        """Keeps a coding agent's conversation valid, within the window and on task."""

    return sidecar
