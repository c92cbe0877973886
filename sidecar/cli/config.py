"""`sidecar config`."""

import os

import click

from sidecar.cli import layout, terminal
from sidecar.cli.layout import Cell, Column
from sidecar.config import places
from sidecar.config.configuration import Configuration
from sidecar.config.layers import DEFAULT
from sidecar.config.settings import Setting
from sidecar.storage.folder import SessionFolder
from sidecar.storage.loading import audit

_COLUMNS = Column("SETTING"), Column("VALUE", gives_way=True, wraps=True), Column("FROM", gives_way=True, wraps=True)


@click.command(
    cls=terminal.Command,
    epilog=terminal.examples(
        "sidecar config", "sidecar config --model gpt-4.1", "sidecar config api | grep -v default"
    ),
)
@click.argument("session_id", metavar="[SESSION]", type=terminal.SESSION, required=False)
@click.option("--model", metavar="NAME", help="Include the files' sections for this model.")
@terminal.json_option
def config(session_id: str | None, model: str | None, as_json: bool) -> None:
    """Show each setting, and where it came from. With SESSION, include that session's model and options.

    The environment is this shell's. An editor's may differ.
    """
    configuration, options = Configuration(os.environ), {}
    if session_id:
        terminal.require_stored(session_id)
        profile = audit(SessionFolder(places.home(), session_id)).state.session.profile
        model, options = model or profile.model.name, profile.options
    settings = configuration.explain(model or "", options, os.environ)
    if as_json:
        terminal.print_json(settings)
    else:
        layout.table(_COLUMNS, map(_cells, settings))
        if layout.is_for_people():
            terminal.note(f"\nYour settings go in {places.user_config()}")
    for problem in configuration.problems:
        terminal.warn(problem)
    if configuration.problems:
        raise terminal.Failure("A file with a mistake is not applied.")


def _cells(setting: Setting) -> layout.Row:
    value = "not set" if setting.value is None else terminal.json_text(setting.value)
    return setting.key, value, Cell(setting.origin, "dim" if setting.origin == DEFAULT else "green")
