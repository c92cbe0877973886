"""`sidecar doctor` and its checks. No check changes anything, and each failed one says what to do."""

import os
import platform
import shlex
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from heapq import nlargest
from pathlib import Path
from typing import Literal

import click
from msgspec import Struct

from sidecar.cli import layout, phrases, terminal
from sidecar.cli.layout import Cell, Column
from sidecar.config import extras, places
from sidecar.config.configuration import Configuration
from sidecar.errors import Refusal
from sidecar.process import address, system
from sidecar.process.logs import log_path
from sidecar.sessions.vocabulary import cache_folders, is_offline, read_cached
from sidecar.storage import files, upkeep
from sidecar.storage.folder import SessionFolder, stored_folders
from sidecar.storage.loading import audit
from sidecar.storage.reader import Damage
from sidecar.version import VERSION

_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


class Finding(Struct, frozen=True):
    status: Literal["ok", "warning", "problem"]
    check: str
    detail: str


@click.command(cls=terminal.Command, epilog=terminal.examples("sidecar doctor", "sidecar doctor --json"))
@terminal.json_option
def doctor(as_json: bool) -> None:
    """Check the install, the configuration, the daemon and every line of the stored sessions.

    It starts no daemon and repairs nothing. The status is 1 if there is a problem; warnings do not count.
    """
    findings = [
        *_install(),
        _search_engine(),
        _vocabulary(os.environ),
        *_configuration(os.environ),
        _daemon(places.home()),
        *_permissions(os.environ),
        *_sessions(places.home()),
    ]
    if as_json:
        terminal.print_json(findings)
    else:
        layout.table(
            (Column(""), Column(""), Column("", gives_way=True, wraps=True)),
            ((Cell(each.status, _STYLES[each.status]), each.check, each.detail) for each in findings),
        )
    if any(each.status == "problem" for each in findings):
        raise click.exceptions.Exit(1)


def _install() -> Iterator[Finding]:
    yield Finding("ok", "install", f"context-sidecar {VERSION} on Python {platform.python_version()}")
    for extra, package in extras.PACKAGES.items():
        found = extras.installed_version(extra)
        detail = f"{package} {found}" if found else f"not installed; if you need it: {extras.install_command(extra)}"
        yield Finding("ok", f"extra {extra}", detail)


def _search_engine() -> Finding:
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize = 'trigram')")
    except sqlite3.Error as error:
        remedy = "Use a Python whose SQLite is 3.34 or later, with FTS5."
        return Finding("problem", "search", f"SQLite {sqlite3.sqlite_version}: {error}. {remedy}")
    return Finding("ok", "search", f"SQLite {sqlite3.sqlite_version} with FTS5")


def _vocabulary(environment: Mapping[str, str]) -> Finding:
    if folder := next((each for each in cache_folders(environment) if read_cached([each])), None):
        return Finding("ok", "vocabulary", f"in {folder}")
    remedy = (
        "Unset SIDECAR_OFFLINE to let the daemon fetch it." if is_offline(environment) else "The daemon fetches it."
    )
    return Finding("warning", "vocabulary", f"missing or damaged, so token counts are estimates. {remedy}")


def _configuration(environment: Mapping[str, str]) -> Iterator[Finding]:
    configuration = Configuration(environment)
    problems = list(configuration.problems)
    try:
        summarizer = configuration.resolve("", {}, environment).options.summarizer
        if summarizer in extras.PACKAGES and not extras.installed_version(summarizer):
            problems.append(f"The {summarizer} summarizer needs its SDK: {extras.install_command(summarizer)}")
    except Refusal as refusal:
        problems.append(str(refusal))
    yield from (Finding("problem", "configuration", problem) for problem in problems)
    if not problems:
        read = [str(path) for path in _config_files(environment) if path.exists()]
        yield Finding("ok", "configuration", ", ".join(read) or "no files, so the defaults hold")


def _daemon(home: Path) -> Finding:
    try:
        running = address.running(home)
    except OSError as error:
        return Finding("problem", "daemon", f"its lock cannot be read: {error}")
    if running is None:
        return Finding("ok", "daemon", "not running; it starts when it is needed")
    name = f"process {running.pid}, version {running.version}"
    if (connection := address.dial(home)) is None:
        return Finding("problem", "daemon", f"{name}, cannot be reached. Run `sidecar stop`, and see {log_path(home)}")
    connection.close()
    if running.version != VERSION:
        return Finding("warning", "daemon", f"{name}, differs from this install. `sidecar stop` lets a new one start.")
    return Finding("ok", "daemon", f"{name}, logging to {log_path(home)}")


def _permissions(environment: Mapping[str, str]) -> list[Finding]:
    home, problems = places.home(environment), []
    nearest = next(each for each in (home, *home.parents) if os.path.lexists(each))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        problems.append(f"{nearest} is not a folder that you can write to. SIDECAR_HOME chooses another.")
    elif os.name == "posix":
        for folder in (home / "sessions", address.run_folder(home)):
            if folder.exists() and not system.is_private(folder.resolve()):
                problems.append(f"{folder} is not yours alone. Run: chmod 700 {shlex.quote(str(folder))}")
        for file in _config_files(environment):
            if file.exists() and file.stat().st_mode & 0o002:
                problems.append(f"Anyone can change {file}. Run: chmod o-w {shlex.quote(str(file))}")
    elif (home / "sessions").exists() and not system.is_private((home / "sessions").resolve()):
        problems.append(f"Other users have access to {home / 'sessions'}. Remove it under Properties, Security.")
    findings = [Finding("problem", "permissions", problem) for problem in problems]
    return findings or [Finding("ok", "permissions", f"the sessions in {home} are yours alone")]


def _sessions(home: Path) -> list[Finding]:
    try:
        folders = [folder for folder in stored_folders(home) if folder.exists()]
    except OSError as error:
        return [Finding("problem", "sessions", str(error))]
    findings: list[Finding] = []
    with terminal.progress("Reading the sessions", len(folders)) as done:
        for count, folder in enumerate(folders, 1):
            findings += _session(folder)
            done(count)
    sound = len(folders) - len(findings)
    return [Finding("ok", "sessions", f"{sound:,} of {len(folders):,} read without a fault"), *findings, _disk(folders)]


def _disk(folders: list[SessionFolder]) -> Finding:
    sizes = {folder.session_id: folder.disk_bytes() for folder in folders}
    if not sizes:
        return Finding("ok", "disk", "no sessions are stored")
    total, logs = sum(sizes.values()), sum(files.size_of(folder.log) for folder in folders)
    spare = sum(files.size_of(path) for folder in folders for path in upkeep.spare_files(folder))
    largest = ", ".join(f"{name} ({phrases.size(sizes[name])})" for name in nlargest(3, sizes, key=sizes.__getitem__))
    detail = f"{phrases.size(total)}, of which {phrases.size(logs)} are logs. Largest: {largest}."
    return Finding("ok", "disk", f"{detail} `sidecar gc` frees up to {phrases.size(spare)}." if spare else detail)


def _session(folder: SessionFolder) -> Iterator[Finding]:
    name = f"session {folder.session_id}"
    try:
        is_torn = audit(folder).is_torn
    except Damage as damage:
        remedy = "The daemon sets the damage aside when it meets it, and keeps the rest."
        yield Finding("problem", name, f"{folder.log} is damaged at byte {damage.offset}. {remedy}")
    except Refusal as refusal:
        yield Finding("problem", name, str(refusal))
    else:
        if is_torn:
            yield Finding("warning", name, "its log ends in an unfinished write, which was never acknowledged")
        elif folder.damaged.exists():
            yield Finding("warning", name, f"earlier damage was set aside in {folder.damaged}")


def _config_files(environment: Mapping[str, str]) -> tuple[Path, Path]:
    return places.user_config(environment), places.managed_config(environment)
