"""What `import` and `replay` share: reading the file and choosing the model."""

import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import click

from sidecar.cli.terminal import Failure, progress, warn
from sidecar.importers.conversation import DIALECTS, Conversation
from sidecar.importers.discovery import Log
from sidecar.importers.options import ImportOptions
from sidecar.importers.reader import read
from sidecar.importers.records import BadFile
from sidecar.importers.text import Bytes

STANDARD_INPUT = "-"
_SCALES = {"": 1, "k": 1000, "m": 1_000_000}


def _tokens(text: str) -> int:
    """`128000`, `128,000` or `128k`."""
    found = re.fullmatch(r"(\d{1,9}(?:[,_]\d{3}){0,2})([km]?)", text.strip().lower())
    if not found:
        raise ValueError("It takes a number of tokens, such as 128000 or 128k.")
    return int(found[1].replace(",", "")) * _SCALES[found[2]]


def _window(text: str) -> int:
    if not (tokens := _tokens(text)):
        raise ValueError("A window cannot be empty.")
    return tokens


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--window", type=_window, metavar="N", help="The context window, such as 128k."),
        click.option("--max-output", type=_tokens, metavar="N", help="Tokens kept free for the reply."),
        click.option("--model", metavar="NAME", help="The model, if not the one that the file names."),
        click.option("--dialect", type=click.Choice(DIALECTS), help="For messages that would do in more than one."),
        click.option("--skip-damaged", is_flag=True, help="Leave out lines that are not JSON, and invalid records."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@contextmanager
def conversation_in(log: Log, choices: ImportOptions) -> Iterator[Conversation]:
    """Reads and checks the whole file. A `BadFile` from here or from the block becomes the command's one line."""
    path = None if log.file == STANDARD_INPUT else Path(log.file)
    with blaming(log), closing(Conversation(choices.dialect, path)) as conversation:
        with log.open() if path else nullcontext(sys.stdin.buffer) as stream:
            size = path.stat().st_size if path and not log.session_id else None
            with progress("Reading", size or None) as done:
                read(_Counted(stream, done), conversation, skip_damaged=choices.skip_damaged)
        yield conversation


@contextmanager
def blaming(log: Log) -> Iterator[None]:
    try:
        yield
    except BadFile as fault:
        raise Failure(f"{_shown(log)}: {fault}.") from fault


def warn_about(log: Log, conversation: Conversation) -> None:
    for warning in conversation.warnings:
        warn(f"{_shown(log)}: {warning}.")


def unwind_on_sigterm() -> None:
    """Treats SIGTERM like Ctrl-C, so that the command cleans up."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, usual))


def _shown(log: Log) -> str:
    return "standard input" if log.file == STANDARD_INPUT else str(log)


class _Counted:
    def __init__(self, stream: Bytes, done: Callable[[int], None]) -> None:
        self._stream, self._done, self._bytes = stream, done, 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._bytes += len(data)
        self._done(self._bytes)
        return data
