"""The ledger as the model reads it, within an allowance."""

from collections.abc import Iterator, Sequence
from itertools import islice

from sidecar.compaction.selection import Line, quoted, select
from sidecar.draft import Draft
from sidecar.history.names import distinct_names
from sidecar.history.standing import states_a_rule
from sidecar.history.state import Command, Ledger, Quote
from sidecar.history.tools import argument_text, paths_of
from sidecar.tokens.counter import Counter

# Each section's part of the allowance, at most. They add up to more than 1, since few sessions fill them all.
_WORDS, _RULES, _UNKNOWN, _PLAN, _CHANGED, _READ, _COMMANDS = 0.06, 0.5, 0.1, 0.06, 0.05, 0.03, 0.04
_FIRST_QUOTE, _ONE_QUOTE = 0.36, 0.2
_NAMES, _WRITTEN = 0.24, 0.6
# Tokens. In a small window the first sections still say something, and the user's words most of all.
_LEAST_SECTION, _LEAST_WORDS = 120, 500
_LEAST_NAMES = 1500  # Tokens. How many names are in play depends on the project, and not on the window.
_FILES_IN_HAND = 4  # What an agent wrote to a file that it has since left, it rarely quotes again.
_SHORT_WORDS = 200  # Characters. A ban that we do not recognise as one is mostly this short.
_BACKLOG_PERCENT = 90  # Still this long and past the trigger, a history is compacted again before any request.
_NAMES_PER_LINE = 12
_LINES_PER_BLOCK = 12


class _Page:
    """Hands out the allowance, section by section."""

    def __init__(self, allowance: int, count: Counter) -> None:
        self._allowance, self._left, self._count = allowance, allowance, count

    def section(self, title: str, share: float, lines: Sequence[Line], *, leaving: float = 0) -> str:
        if not lines:
            return ""
        heading = f"## {title}"
        most = min(max(self._allowance * share, _LEAST_SECTION), self._left - self._allowance * leaving)
        overhead = self._count(heading) + 2
        chosen = select(lines, int(most) - overhead, self._count)
        if not chosen.lines:
            return ""
        self._left -= chosen.tokens + overhead
        return "\n".join([heading, *chosen.lines])


def ledger_text(draft: Draft, ledger: Ledger, allowance: int) -> str:
    if allowance <= 0:
        return ""
    page = _Page(allowance, draft.rules.count)
    unknown = [command for command in ledger.commands if command.outcome == "unknown"]
    known = [command for command in ledger.commands if command.outcome != "unknown"]
    words = _words(draft, ledger.user_words, allowance)
    binding = sum(draft.rules.count(line.text) for line in words if line.rank >= 1) / allowance
    for_words = max(min(binding + _WORDS, _RULES), min(_LEAST_WORDS / allowance, 0.6))
    for_names = max(_NAMES, min(_LEAST_NAMES / allowance, 0.35))
    texts = [
        page.section("The user's earlier words, which hold unless later ones differ", for_words, words),
        page.section("Calls whose outcome is unknown", _UNKNOWN, _commands(unknown)),
        page.section("Latest plan", _PLAN, _newest_first(ledger.plan.text.splitlines() if ledger.plan else [])),
        page.section("Files changed", _CHANGED, _newest_first([use.path for use in ledger.files if use.changed])),
        page.section("Files read", _READ, _newest_first([use.path for use in ledger.files if not use.changed])),
        page.section("Commands run, in order", _COMMANDS, _commands(known)),
        page.section("Main lines that you wrote, with gaps", _WRITTEN, _written(draft, ledger), leaving=for_names),
    ]
    texts.append(page.section("Other names that came up", for_names, _names(draft, ledger, "\n".join(texts))))
    return "\n\n".join(filter(None, texts))


def _newest_first(lines: Sequence[str]) -> list[Line]:
    return [Line(line, index) for index, line in enumerate(lines) if line.strip()]


def _words(draft: Draft, quotes: Sequence[Quote], allowance: int) -> list[Line]:
    """Ranks the user's quotes: the first, the rules and the last, then short ones, then new ones."""
    lines = []
    for index, quote in enumerate(quotes):
        text, most = quote.text, max(int(allowance * (_ONE_QUOTE if index else _FIRST_QUOTE)), 40)
        if len(text) > most // 2 and (tokens := draft.rules.count(text)) > most:
            text = quoted(text, len(text) * most // tokens, quote.item_id, draft.log_to_quote)
        if index == 0 or states_a_rule(text):
            rank = 3 if index == 0 else 2
        else:
            rank = 1 if index == len(quotes) - 1 else 0 if len(text) <= _SHORT_WORDS else -1
        lines.append(Line(f"[{quote.item_id}] {text}", rank + index / len(quotes)))
    return lines


def _commands(commands: Sequence[Command]) -> list[Line]:
    """Ranks the last run of each command: the newest first, with failures favoured."""
    last_run = {command.text: index for index, command in enumerate(commands)}
    lines = []
    for index, command in enumerate(commands):
        if last_run[command.text] == index:
            outcome = {"ok": "", "failed": f" → failed: {command.detail}", "unknown": " → outcome unknown"}
            rank = index + 10 * (command.outcome != "ok")
            lines.append(Line(f"[{command.item_id}] {command.text}{outcome[command.outcome]}", rank))
    return lines


def _written(draft: Draft, ledger: Ledger) -> list[Line]:
    """Lists the lines written to the files in hand, latest first, but for those that a later call repeats."""
    entries = draft.history.entries
    touched = [use.path for use in ledger.files]
    touched += [path for entry in entries for call in entry.calls for path in paths_of(call)]
    in_hand = list(dict.fromkeys(reversed(touched)))[:_FILES_IN_HAND]
    edits = [edit for path in in_hand for edit in reversed(ledger.edits) if edit.about == path]
    texts = (argument_text(call) for entry in entries for call in entry.calls)
    seen = {line.strip() for text in texts for line in text.splitlines()} if edits else set()
    lines: list[Line] = []
    for edit in edits:
        fresh = [line for line in edit.text.splitlines() if line not in seen]
        seen.update(fresh)
        for start in range(0, len(fresh), _LINES_PER_BLOCK):
            label = [] if start else [f"### [{edit.item_id}] {edit.about.rpartition('/')[2]}"]
            lines.append(Line("\n".join([*label, *fresh[start : start + _LINES_PER_BLOCK]]), -len(lines)))
    return lines


def _names(draft: Draft, ledger: Ledger, shown: str) -> list[Line]:
    """Lists the names that the request holds nowhere else, the most used first."""
    present, left = distinct_names(shown), draft.capacity // 2
    is_backlog = draft.used > draft.level(max(_BACKLOG_PERCENT, draft.options.trigger_percent))
    for entry in () if is_backlog else reversed(draft.history.entries):
        if (left := left - entry.tokens) < 0:
            break
        present |= entry.names
    absent = (name.text for name in ledger.names if name.text not in present)
    return [Line(line, -index) for index, line in enumerate(_rows(absent))]


def _rows(names: Iterator[str]) -> Iterator[str]:
    while row := " ".join(islice(names, _NAMES_PER_LINE)):
        yield row
