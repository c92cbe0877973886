"""What the commands share: errors, the client, and safe output with only results on standard output."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import IO, Any

import click
import msgspec
from click.shell_completion import CompletionItem

from sidecar.cli.group import examples as examples
from sidecar.config.places import home
from sidecar.errors import Refusal
from sidecar_client import Client, Session, SidecarError, UnknownSession
from sidecar_protocol import SESSION_ID_PATTERN

# What a terminal obeys or a reader cannot see: control codes, line separators, marks that reorder, lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_IN_JSON = re.compile(_UNSAFE.pattern.replace("\x00-\x08\x0b-\x1f", ""))
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.

POSITIVE = click.IntRange(1, 2**53)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


class Failure(click.ClickException):
    """Ends the command with one line on standard error, and status 1."""

    def show(self, file: IO[Any] | None = None) -> None:
        warn(self.message)


class Command(click.Command):
    """A command that turns each failure that a user can cause into one line and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = self.run(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
            ctx.exit(_PIPE_CLOSED)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except UnknownSession as error:
            given = (ctx.params.get(each.name or "") for each in self.params if each.type is SESSION)
            names = [name for each in given for name in ([each] if isinstance(each, str) else each or ())]
            raise Failure(f"{error} {advice(next((name for name in names if not is_stored(name)), ''))}") from error
        except (SidecarError, Refusal) as error:
            raise Failure(str(error)) from error
        except OSError as error:
            raise Failure(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
        return result

    def run(self, ctx: click.Context) -> Any:
        return super().invoke(ctx)


class _SessionName(click.types.StringParamType):
    name = "session"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not re.match(SESSION_ID_PATTERN, value):
            self.fail("A name has up to 128 letters, digits, '.', '_' and '-', and starts with a letter or digit.")
        return value

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        """Completes names from the folder, so that a Tab never starts a daemon."""
        return [CompletionItem(name) for name in _stored_names() if name.startswith(incomplete)]


SESSION = _SessionName()
session_argument = click.argument("session_id", metavar="SESSION", type=SESSION)


def connected(environment: Mapping[str, str] | None = None, *, private: bool = False) -> Client:
    """A client of this installation's daemon, whatever is on the path. It is started if need be. Use it in `with`."""
    arguments = ("serve", "--stdio") if private else ("connect",)
    client = Client(command=[sys.executable, "-P", "-m", "sidecar", *arguments], env=environment)
    client.on("warning", warn)
    return client


@contextmanager
def session_named(session_id: str) -> Iterator[Session]:
    """Connects to a session without opening or closing it, since both touch what others are doing with it."""
    with connected() as client:
        yield client.session(session_id)


def require_stored(session_id: str) -> None:
    if not is_stored(session_id):
        raise Failure(f"There is no session {session_id!r}. {advice(session_id)}")


def is_stored(session_id: str) -> bool:
    """It starts no daemon and does not open the session, which may be damaged."""
    from sidecar.storage.folder import SessionFolder

    return SessionFolder(home(), session_id).exists()


def _stored_names() -> list[str]:
    from sidecar.storage.folder import stored_folders

    return [folder.session_id for folder in stored_folders(home())]


def advice(unknown: str) -> str:
    """Suggests the one name that holds the unknown one, or else the most like it."""
    names = {name.casefold(): name for name in _stored_names()}
    holding = [name for name in names if unknown and unknown.casefold() in name]
    near = holding if len(holding) == 1 else get_close_matches(unknown.casefold(), names, n=1)
    return f"Did you mean {names[near[0]]!r}?" if near else "`sidecar list` shows those that are stored."


def safe(text: str) -> str:
    """Keeps line ends and tabs, and spells out what else is not plain text: `\\x1b`, `\\u202e`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(safe(text).split())


def say(text: str = "") -> None:
    """Prints a result."""
    _write(sys.stdout, safe(text))


def note(text: str) -> None:
    """Prints to standard error, so that what is not a result stays out of a pipe."""
    _write(sys.stderr, safe(text))


def warn(text: str) -> None:
    note(f"sidecar: {one_line(text)}")


def json_text(value: Any, *, indent: int = 0) -> str:
    """The same value for a parser, with nothing in it that a terminal obeys."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent or -1).decode()
    return _UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def print_json(value: Any, *, indent: int = 2) -> None:
    print_utf8(json_text(value, indent=indent))


def print_utf8(text: str) -> None:
    """Prints UTF-8 whatever the locale. The caller has made the text safe."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.write(b"\n")  # Unbuffered output takes a failure for a short write, and raises at the next.
    sys.stdout.buffer.flush()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. Gives a function that takes how much is done so far."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    console = Console(stderr=True)
    bar = bars.Progress(*columns, bars.TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False)
    with bar:
        task = bar.add_task(one_line(description), total=total)
        yield lambda done: bar.update(task, completed=done)


def _write(stream: IO[str], line: str) -> None:
    encoding = getattr(stream, "encoding", None) or "utf-8"
    stream.write(line.encode(encoding, errors="backslashreplace").decode(encoding) + "\n")
    stream.flush()


def require_extra(extra: str) -> None:
    from sidecar.config import extras  # Late, since reading the package's metadata would slow every command.

    if extras.is_missing(extra):
        raise Failure(f"This {extras.advice(extra)}")
