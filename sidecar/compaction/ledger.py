"""Adds what leaves the request to the ledger, and keeps each of its lists bounded."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from sidecar.compaction.selection import quoted
from sidecar.draft import Draft
from sidecar.history import injected, rounds, tools
from sidecar.history.items import Entry
from sidecar.history.rounds import Exchange
from sidecar.history.standing import states_a_rule
from sidecar.history.state import Command, FileUse, Ledger, Name, Quote
from sidecar.pruning.excerpts import clip, excerpt
from sidecar.pruning.repeats import says_unchanged
from sidecar_protocol.options import ToolKind

_MOST_WORDS, _MOST_FILES, _MOST_COMMANDS, _MOST_EDITS, _MOST_PLAN_LINES = 120, 200, 80, 60, 40
# Characters. A shorter line of code is a bracket or boilerplate, and a longer one is data.
_TELLING_LINE, _LONGEST_LINE = 30, 400

_NAME_HALF_LIFE = 200  # Items: a window or two of work.
_SEEN_WEIGHT = 0.2  # A name that only a tool printed, against 1 for a name that the user or the agent wrote.


def gather(draft: Draft, leaving: Sequence[Entry]) -> Ledger:
    """Returns the ledger with the words, plan, files, commands, edits and names of `leaving` added."""
    ledger = draft.history.ledger
    longest = max(draft.share(draft.options.ledger_percent), 400)  # In characters, so a quarter of the ledger.
    plan, commands, edits = ledger.plan, list(ledger.commands), list(ledger.edits)
    files = {use.path: use for use in ledger.files}
    for exchange in rounds.exchanges(leaving, draft.spans):
        call, item_id = exchange.call, exchange.asker.id
        kind = tools.kind_of(call, draft.options.tool_kinds)
        result = exchange.result
        if kind == "run" or result is None:
            commands.append(_command(exchange, kind))
        if kind in ("run", "other") or result is None or tools.failure_of(result) is not None:
            continue
        if kind in ("read", "edit"):
            for path in tools.paths_of(call):
                earlier = files.pop(path, FileUse(item_id, path, False))
                has_text = kind == "read" and not says_unchanged(result)
                read_id = exchange.answerer.id if has_text and exchange.answerer else earlier.read_id
                files[path] = FileUse(item_id, path, kind == "edit" or earlier.changed, read_id)
        if kind == "edit":
            edits = _edited(edits, exchange)
        elif kind == "plan":
            plan = _plan(plan, exchange, longest, draft.log_to_quote)
    words = [
        Quote(e.id, quoted(text, longest * (2 if e.turn == 1 else 1), e.id, draft.log_to_quote))
        for e in leaving
        if (text := injected.user_words(e))
    ]
    return Ledger(
        user_words=_bounded_words(sorted([*ledger.user_words, *words], key=lambda quote: quote.item_id)),
        plan=plan,
        files=tuple(files.values())[-_MOST_FILES:],
        commands=_bounded_commands(commands),
        edits=_newest_within(edits[-_MOST_EDITS:], 4 * longest),
        names=ranked_names(draft, ledger, leaving),
    )


def forget(ledger: Ledger, dropped: Sequence[Entry]) -> Ledger:
    """Returns the ledger without anything that came from these originals."""
    ids = {entry.id for entry in dropped}
    names = {name for entry in dropped for name in entry.names}
    return Ledger(
        user_words=tuple(quote for quote in ledger.user_words if quote.item_id not in ids),
        plan=None if ledger.plan is None or ledger.plan.item_id in ids else ledger.plan,
        files=tuple(use for use in ledger.files if use.item_id not in ids),
        commands=tuple(each for each in ledger.commands if each.item_id not in ids and each.result_id not in ids),
        edits=tuple(quote for quote in ledger.edits if quote.item_id not in ids),
        names=tuple(name for name in ledger.names if name.text not in names),
    )


def _command(exchange: Exchange, kind: ToolKind) -> Command:
    call = exchange.call
    text = clip(tools.command_of(call) if kind == "run" else f"{call.name} {call.arguments[:400]}", 160)
    if exchange.answerer is None or exchange.result is None:
        return Command(exchange.asker.id, text, "unknown", call_id=call.id)
    failure = tools.failure_of(exchange.result)
    outcome: Any = "ok" if failure is None else "failed"
    return Command(exchange.asker.id, text, outcome, exchange.answerer.id, failure or "")


def _edited(edits: list[Quote], exchange: Exchange) -> list[Quote]:
    """Adds the lines that an edit wrote, and removes those that it replaced or overwrote."""
    for change in tools.changes_by(exchange.call):
        gone = {line.strip() for line in change.old.splitlines()}
        edits = [
            _without(edit, gone) if edit.about == change.path else edit
            for edit in edits[-_MOST_EDITS:]
            if not (change.is_whole and edit.about == change.path)
        ]
        lines = (line.strip() for line in change.new.splitlines())
        telling = dict.fromkeys(line for line in lines if _TELLING_LINE <= len(line) <= _LONGEST_LINE)
        edits.append(Quote(exchange.asker.id, "\n".join(telling), change.path))
    return [edit for edit in edits if edit.text]


def _without(edit: Quote, gone: set[str]) -> Quote:
    lines = edit.text.split("\n")
    return edit if gone.isdisjoint(lines) else replace(edit, text="\n".join(each for each in lines if each not in gone))


def _plan(earlier: Quote | None, exchange: Exchange, longest: int, log: str) -> Quote:
    """Returns the plan after a call. Some tools state the whole list; others change one task at a time."""
    arguments, item_id = tools.arguments_of(exchange.call), exchange.asker.id
    fields = arguments if isinstance(arguments, dict) else {"plan": arguments}
    whole = next(
        (fields[key] for key in ("todos", "plan", "todoList", "tasks", "items", "steps") if key in fields), None
    )
    if whole is not None:
        text = "\n".join(f"- {_task_line(task)}" for task in whole) if isinstance(whole, list) else str(whole)
        return Quote(item_id, excerpt(text, longest // 2, item_id, log=log))
    answer = clip(exchange.result.text, 24) if exchange.result and "taskId" not in fields else ""
    lines = [*(earlier.text.splitlines() if earlier else ()), f"- {_task_line(fields)}" + (answer and f" ({answer})")]
    return Quote(item_id, "\n".join(lines[-_MOST_PLAN_LINES:]))


def _task_line(task: Any) -> str:
    if not isinstance(task, dict):
        return clip(str(task), 200)
    keys = [key for key in ("taskId", "status", "subject", "content", "step", "title") if key in task] or list(task)
    return clip(": ".join(f"#{task[key]}" if key == "taskId" else str(task[key]) for key in keys), 200)


def _bounded_words(words: list[Quote]) -> tuple[Quote, ...]:
    """Bounds the user's quotes. The first message and the rules outlast small talk."""
    if len(words) <= _MOST_WORDS:
        return tuple(words)
    ranked = sorted(words[1:], key=lambda quote: (states_a_rule(quote.text), quote.item_id))
    rules_first, newest = ranked[-_MOST_WORDS // 2 :], words[-_MOST_WORDS // 2 + 1 :]
    return tuple(sorted({words[0], *rules_first, *newest}, key=lambda quote: quote.item_id))


def _bounded_commands(commands: list[Command]) -> tuple[Command, ...]:
    unknown = [command for command in commands[:-_MOST_COMMANDS] if command.outcome == "unknown"]
    return (*unknown[-_MOST_COMMANDS // 4 :], *commands[-_MOST_COMMANDS:])


def _newest_within(quotes: list[Quote], chars: int) -> tuple[Quote, ...]:
    kept = []
    for quote in reversed(quotes):
        if len(quote.text) > chars:
            kept.append(replace(quote, text=quote.text[:chars].rpartition("\n")[0]))
            break
        kept.append(quote)
        chars -= len(quote.text)
    return tuple(reversed(kept))


def gather_names(draft: Draft, pruned: Sequence[Entry], ledger: Ledger | None = None) -> Ledger:
    """Adds only the names of these entries to the ledger, since a prune leaves the calls where they are."""
    ledger = draft.history.ledger if ledger is None else ledger
    return replace(ledger, names=ranked_names(draft, ledger, pruned)) if pruned else ledger


def ranked_names(draft: Draft, ledger: Ledger, leaving: Iterable[Entry]) -> tuple[Name, ...]:
    uses = {name.text: (name.item_id, name.weight) for name in ledger.names}
    entries = sorted((entry for entry in leaving if entry.id > 0), key=lambda entry: entry.id)
    capacity = draft.capacity
    # In a backlog, what stays is long enough to count as newer.
    newer = draft.history.tokens if draft.used > 2 * capacity else sum(entry.tokens for entry in entries)
    for entry in entries:
        newer -= entry.tokens
        is_written = entry.is_reply or entry.starts_turn or entry.steer
        if newer > capacity * (2 if is_written else 0.7):
            continue  # In a backlog, names from this long ago would not make the index.
        use = entry.id, 1.0 if is_written else _SEEN_WEIGHT
        for text in entry.names:
            if old := uses.get(text):
                uses[text] = max(entry.id, old[0]), use[1] + _faded(old[1], entry.id - old[0])
            else:
                uses[text] = use
    return _worth_most(uses, min(max(capacity // 100, min(capacity // 60, 640), 50), 2000), draft.session.next_item)


def _worth_most(uses: dict[str, tuple[int, float]], most: int, newest: int) -> tuple[Name, ...]:
    """Keeps the names worth most per token. Long ones are mostly tests, which an agent seldom needs again."""
    fading = {last: _faded(1.0, newest - last) for last in {last for last, _ in uses.values()}}
    worth = {
        text: weight * fading[last] / (8 if len(text) <= 16 or "." in text else len(text) - 8)
        for text, (last, weight) in uses.items()
    }
    kept = sorted(worth, key=worth.__getitem__, reverse=True)[:most]
    return tuple([Name(uses[text][0], text, round(uses[text][1], 2)) for text in kept])


def _faded(weight: float, age: int) -> float:
    return float(weight * 0.5 ** (max(age, 0) / _NAME_HALF_LIFE))
