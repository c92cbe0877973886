"""The ledger as the model reads it, within an allowance."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from sidecar.compaction.gathering import faded, names_of
from sidecar.compaction.selection import Line, select, states_a_rule
from sidecar.draft import Draft
from sidecar.history.ledger import Command, FileUse, Ledger, Quote
from sidecar.history.names import distinct_names
from sidecar.pruning.excerpts import excerpt

_NAMES_PER_LINE = 12
_BACKTICKS = re.compile("`{3,}")


class _Section(NamedTuple):
    title: str
    share: float
    lines: Sequence[Line]


def ledger_text(draft: Draft, ledger: Ledger, allowance: int) -> str:
    """Each section takes at most its share. The first ones matter most, so they may borrow from the last."""
    left = allowance

    def written(section: _Section) -> str:
        nonlocal left
        heading = f"## {section.title}"
        most = min(max(int(allowance * section.share), 120), left) - draft.rules.count(heading) - 2
        lines = select(section.lines, most, draft.rules.count)
        text = "\n".join([heading, *lines]) if lines else ""
        left -= draft.rules.count(text) + 2 * bool(text)
        return text

    unknown = [command for command in ledger.commands if command.outcome == "unknown"]
    sections = (
        _Section("The user's earlier words, which hold unless later ones differ", 0.3, _words(ledger, allowance)),
        _Section("Calls whose outcome is unknown", 0.1, _commands(unknown)),
        _Section("Latest plan", 0.08, _plan(ledger.plan)),
        _Section("Files", 0.06, _files(ledger.files)),
        _Section(
            "Commands, in order", 0.06, _commands([each for each in ledger.commands if each.outcome != "unknown"])
        ),
    )
    texts = [written(section) for section in sections]
    names = written(_Section("Other names that came up", 0.28, _names(draft, ledger, "\n".join(texts))))
    edits = written(_Section("Text last written to files; it may have changed since", 0.3, _edits(ledger.edits)))
    return "\n\n".join(filter(None, [*texts, edits, names]))


def _words(ledger: Ledger, allowance: int) -> list[Line]:
    """The first message, then rules, then the newest. Among many, no message may crowd out the others."""
    keep = max(allowance // 2, 100)
    lines = []
    for index, quote in enumerate(ledger.user_words):
        rank = 3 if index == 0 else 2 if index == len(ledger.user_words) - 1 else int(states_a_rule(quote.text))
        text = excerpt(quote.text, keep, quote.item_id)
        lines.append(Line(f"[{quote.item_id}] {text}", rank + index / len(ledger.user_words)))
    return lines


def _plan(plan: Quote | None) -> list[Line]:
    lines = plan.text.splitlines() if plan else []
    return [Line(line, index) for index, line in enumerate(lines) if line.strip()]


def _files(files: Sequence[FileUse]) -> list[Line]:
    root = _common_folder([use.path for use in files])
    lines = [
        Line(f"{'changed' if use.changed else 'read'} {use.path.removeprefix(root)}", index + use.changed * len(files))
        for index, use in enumerate(files)
    ]
    return [Line(f"Relative paths are under {root}", 3 * len(files)), *lines] if root else lines


def _common_folder(paths: Sequence[str]) -> str:
    """The deepest folder that holds most of the paths, if naming it once saves much."""
    folders = Counter(path[: slash.end()] for path in paths if path.startswith("/") for slash in re.finditer("/", path))
    common = (folder for folder, uses in folders.items() if uses >= max(3, 0.8 * len(paths)) and len(folder) >= 12)
    return max(common, key=len, default="")


def _commands(commands: Sequence[Command]) -> list[Line]:
    """The newest, with failures favoured. Of a command that ran again, only the last run counts."""
    last_run = {command.text: index for index, command in enumerate(commands)}
    lines = []
    for index, command in enumerate(commands):
        if last_run[command.text] == index:
            outcome = {"ok": "", "failed": f" → failed: {command.detail}", "unknown": " → outcome unknown"}
            rank = index + 10 * (command.outcome != "ok")
            lines.append(Line(f"[{command.item_id}] {command.text}{outcome[command.outcome]}", rank))
    return lines


def _edits(edits: Sequence[Quote]) -> list[Line]:
    lines = []
    for index, edit in enumerate(edits):
        if edit.text.strip():
            fence = max(_BACKTICKS.findall(edit.text), key=len, default="``") + "`"
            lines.append(
                Line(f"[{edit.item_id}] {edit.about.rpartition('/')[2]}\n{fence}\n{edit.text}\n{fence}", index)
            )
    return lines


def _names(draft: Draft, ledger: Ledger, shown: str) -> list[Line]:
    """Only names that the request holds nowhere else, the most used first."""
    present = distinct_names(shown)
    for entry in draft.history.entries:
        present |= names_of(entry)
    newest = draft.session.next_item
    ranked = sorted(ledger.names, key=lambda name: -faded(name.weight, newest - name.item_id))
    absent = (name.text for name in ranked if name.text not in present)
    return [Line(line, -index) for index, line in enumerate(_rows(absent))]


def _rows(names: Iterator[str]) -> Iterator[str]:
    while row := " ".join(islice(names, _NAMES_PER_LINE)):
        yield row
