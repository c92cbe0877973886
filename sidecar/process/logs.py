"""The daemon's own log, which holds no conversation text."""

import logging
import traceback
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

MAX_BYTES = 2**20
BACKUPS = 3


def log_path(home: Path) -> Path:
    return home / "daemon.log"


def start_logging(home: Path) -> None:
    """Sends this process's log to a rotating file in the home. A log that cannot be written stops nothing."""
    logging.raiseExceptions = False
    root = logging.getLogger()
    root.addHandler(logging.NullHandler())  # Or records would go to standard error, unfiltered.
    with suppress(OSError):
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        handler = RotatingFileHandler(log_path(home), maxBytes=MAX_BYTES, backupCount=BACKUPS, encoding="utf-8")
        handler.setFormatter(_WithoutText())
        root.addHandler(handler)
    logging.getLogger("sidecar").setLevel(logging.INFO)
    logging.getLogger("pygls").setLevel(logging.CRITICAL)


class _WithoutText(logging.Formatter):
    """Formats a record without the messages of exceptions and libraries, which may quote a conversation."""

    def format(self, record: logging.LogRecord) -> str:
        if record.name.partition(".")[0] == "sidecar":
            message = str(record.msg)
            if isinstance(record.args, tuple) and record.args:
                message %= tuple(type(arg).__name__ if isinstance(arg, BaseException) else arg for arg in record.args)
        else:
            message = f"at {record.filename}:{record.lineno}"
        lines = [f"{self.formatTime(record)} [{record.process}] {record.levelname} {record.name}: {message}"]
        if record.exc_info and record.exc_info[1]:
            lines += _describe(record.exc_info[1], set())
        return "\n".join(lines)


def _describe(error: BaseException, seen: set[int]) -> list[str]:
    """Lists the types and frames of an exception, of its causes and of those that it groups."""
    if id(error) in seen:
        return []
    seen.add(id(error))
    code = f" (errno {error.errno})" if isinstance(error, OSError) and isinstance(error.errno, int) else ""
    lines = [f"  {type(error).__qualname__}{code}"]
    for frame, number in traceback.walk_tb(error.__traceback__):
        lines.append(f"    {frame.f_code.co_filename}:{number} in {frame.f_code.co_name}")
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for other in (*members, error.__cause__ or error.__context__):
        if other is not None:
            lines += _describe(other, seen)
    return lines
