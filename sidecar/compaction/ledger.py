"""Adds what leaves the request to the ledger, and keeps each of its lists bounded."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from sidecar.compaction import todos
from sidecar.compaction.extractive import without_items
from sidecar.compaction.selection import quoted
from sidecar.compaction.snippets import Snippets, file_text
from sidecar.draft import Draft
from sidecar.history import injected, outcomes, rounds, tools
from sidecar.history.items import Entry, Item
from sidecar.history.rounds import Exchange
from sidecar.history.standing import states_a_rule
from sidecar.history.state import Command, FileUse, Ledger, Name, Quote
from sidecar.pruning.excerpts import clip
from sidecar.pruning.repeats import says_unchanged

_MOST_WORDS, _MOST_FILES, _MOST_COMMANDS, _MOST_JOBS, _MOST_SKILLS, _MOST_NAMES = 120, 200, 80, 20, 12, 600
_NAME_HALF_LIFE = 200  # Items: a window or two of work.
_SEEN_WEIGHT = 0.2  # A name that only a tool printed, against 1 for a name that the user or the agent wrote.
_ENTERS_FOLDER = re.compile(r"\Acd \S{30,} && ")  # Such a path would leave little room for the command.
BARE_WORDS = 30
"""Characters. A message this short says little without the question before it."""


def gather(draft: Draft, leaving: Sequence[Entry]) -> Ledger:
    """Returns the ledger with what was said and done in `leaving` added."""
    exchanges: dict[int, list[Exchange]] = {}
    for exchange in rounds.exchanges(leaving, draft.spans):
        exchanges.setdefault(exchange.asker.id, []).append(exchange)
    records = _Records(draft)
    for entry in leaving:
        records.add_message(entry)
        for exchange in exchanges.get(entry.id, ()):
            records.add_call(exchange)
    return gather_names(draft, leaving, records.ledger())


class _Records:
    """A ledger in the making. Later events overrule earlier ones, so they must come in order."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._earlier = draft, (ledger := draft.history.ledger)
        self._longest = max(draft.share(draft.options.ledger_percent), 400)  # Characters, so a quarter of the ledger.
        self._words, self._commands = list(ledger.user_words), list(ledger.commands)
        self._plan, self._last_answer, self._code = ledger.plan, ledger.last_answer, Snippets(ledger.edits)
        self._files = {use.path: use for use in ledger.files}
        self._skills = {quote.about.partition(" ")[2]: quote for quote in ledger.skills}
        talk = (entry for entry in draft.history.entries if entry.is_reply or entry.starts_turn)
        self._ends_turn = {entry.id for entry, following in pairwise(talk) if following.starts_turn}
        self._jobs = {job.detail: job for job in ledger.jobs}

    def ledger(self) -> Ledger:
        lasting = [each for each in self._commands[:-_MOST_COMMANDS] if each.outcome == "unknown" or is_git_state(each)]
        return replace(
            self._earlier,
            user_words=_bounded_words(sorted(self._words, key=lambda quote: quote.item_id)),
            plan=self._plan,
            files=tuple(self._files.values())[-_MOST_FILES:],
            commands=(*lasting[-_MOST_COMMANDS // 2 :], *self._commands[-_MOST_COMMANDS:]),
            edits=self._code.newest(8 * self._longest),
            skills=tuple(self._skills.values())[-_MOST_SKILLS:],
            jobs=tuple(self._jobs.values())[-_MOST_JOBS:],
            last_answer=self._last_answer,
        )

    def add_message(self, entry: Entry) -> None:
        if words := injected.user_words(entry):
            asked = self._last_answer
            is_reply = asked and asked.item_id < entry.id and entry.starts_turn and len(words) <= BARE_WORDS
            self._quote(entry, words, f"[{asked.item_id}] {asked.text}" if asked and is_reply else "")
            self._last_answer = None if entry.starts_turn else asked
        elif entry.id in self._ends_turn and (said := entry.text_of("assistant").strip()):
            closing = said.split("\n\n")[:-3:-1]  # A "Let me know." may follow the question.
            self._last_answer = Quote(entry.id, clip(next((each for each in closing if "?" in each), closing[0]), 240))
        if text := entry.text_of("user") or entry.text_of("system"):
            self._undo(text)
            for job in outcomes.jobs_ended(self._jobs, text.replace(words, "") if words else text):
                self._jobs.pop(job, None)

    def add_call(self, exchange: Exchange) -> None:
        call, item_id, answerer, result = exchange.call, exchange.asker.id, exchange.answerer, exchange.result
        kind = tools.kind_of(call, self._draft.options.tool_kinds)
        text = _ENTERS_FOLDER.sub("", tools.command_of(call) if kind == "run" else f"{call.name} {call.arguments}")
        command = Command(item_id, clip(text, 160), "unknown", call_id=call.id)
        if answerer is None or result is None:
            self._commands.append(command)
            return
        command, failure = replace(command, result_id=answerer.id, call_id=""), outcomes.failure_of(result)
        if words := outcomes.user_words(call, kind, result):
            what = " ".join([call.name, *tools.paths_of(call)]) if kind != "run" else text
            asked = f"(refusing) {what}" if outcomes.is_refusal(result) else tools.questions_of(call)
            self._quote(answerer, words, "" if asked[:16] in words else f"[{item_id}] {clip(asked, 240)}")
        if kind in ("run", "other"):
            self._add_run(exchange, result, command, is_command=kind == "run")
        elif failure is not None or (kind == "edit" and outcomes.is_denial(result)):
            return
        elif kind == "plan":
            self._plan = todos.updated(self._plan, exchange, 2 * self._longest, self._draft.log_to_quote)
        elif kind == "skill":
            name = clip(tools.argument_text(call).partition("\n")[0], 160)
            fits = answerer.is_intact and len(result.text) <= 2 * self._longest
            self._skills.pop(name, None)
            self._skills[name] = Quote(answerer.id, file_text(result.text) if fits else "", f"[{item_id}] {name}")
        elif kind in ("read", "edit"):
            self._add_file_use(exchange, answerer, result, is_edit=kind == "edit")

    def _quote(self, entry: Entry, words: str, about: str) -> None:
        longest = self._longest * (2 if entry.turn == 1 else 1)
        self._words.append(Quote(entry.id, quoted(words, longest, entry.id, self._draft.log_to_quote), about))

    def _add_run(self, exchange: Exchange, result: Item, command: Command, *, is_command: bool) -> None:
        """Records a job that starts, or the outcome of a command or of the jobs that a call has waited for."""
        call, failure = exchange.call, outcomes.failure_of(result)
        looks = is_command and tools.only_looks(command.text)
        ended = [] if is_command or outcomes.is_refusal(result) else outcomes.jobs_ended(self._jobs, result.text, call)
        done = [replace(self._jobs.pop(job), result_id=command.result_id) for job in dict.fromkeys(ended)]
        if not (ended or looks or failure) and (job := outcomes.job_started(call, result)):
            text = command.text if is_command else clip(f"{call.name} {tools.argument_text(call)}", 160)
            self._jobs.setdefault(job, replace(command, text=text, outcome="ok", detail=job))
            return
        if is_command and failure is None:
            self._undo(tools.command_of(call), is_command=True)
        outcome: Any = "ok" if failure is None else "failed"
        detail = failure or ("" if looks else outcomes.verdict_of(result))
        self._commands += [replace(each, outcome=outcome, detail=detail) for each in [command] * is_command + done]

    def _add_file_use(self, exchange: Exchange, answerer: Entry, result: Item, *, is_edit: bool) -> None:
        call, item_id = exchange.call, exchange.asker.id
        has_text = not is_edit and not says_unchanged(result)
        for path in tools.paths_of(call):
            earlier = self._files.pop(path, FileUse(item_id, path, False))
            self._files[path] = FileUse(
                item_id, path, is_edit or earlier.changed, answerer.id if has_text else earlier.read_id
            )
            if has_text and answerer.is_intact:
                self._code.read(answerer.id, path, result.text, is_whole=not re.search(r'\d"?\s*[],}]', call.arguments))
        for change in tools.changes_by(call) if is_edit else ():
            self._code.edit(item_id, change)
        for path in tools.deleted_by(call) if is_edit else ():
            self._code.forget(path)

    def _undo(self, text: str, *, is_command: bool = False) -> None:
        """Takes back the edits that a message or a command undoes. If it does not say which, only their text goes."""
        if (undoing := outcomes.undoing(text, is_command=is_command)) is not None:
            named = [path for path in self._files if undoing.names(path)]
            if undoing.is_total and not named:
                committed = max((each.item_id for each in self._commands if is_git_state(each)), default=0)
                named = [path for path, use in self._files.items() if use.item_id > committed]
            for path in named or self._files:
                self._code.forget(path)
                if named and undoing.is_revert:
                    self._files[path] = replace(self._files[path], changed=False)


def is_git_state(command: Command) -> bool:
    return command.outcome == "ok" and outcomes.GIT_STATE.match(command.detail) is not None


def forget(ledger: Ledger, dropped: Sequence[Entry]) -> Ledger:
    """Returns the ledger without anything that came from these originals. Any later snippet may hold their text."""
    ids = {entry.id for entry in dropped}
    names = {name for entry in dropped for name in entry.names}

    def quotes(*given: Quote | None) -> tuple[Quote, ...]:
        kept = (quote for quote in given if quote and quote.item_id not in ids)
        return tuple(replace(quote, about=without_items(quote.about, ids)) for quote in kept)

    def commands(given: Sequence[Command]) -> tuple[Command, ...]:
        return tuple(each for each in given if each.item_id not in ids and each.result_id not in ids)

    return Ledger(
        user_words=quotes(*ledger.user_words),
        plan=next((replace(plan, text=without_items(plan.text, ids)) for plan in quotes(ledger.plan)), None),
        files=tuple(use for use in ledger.files if use.item_id not in ids),
        commands=commands(ledger.commands),
        edits=tuple(quote for quote in ledger.edits if all(quote.item_id < each for each in ids)),
        names=tuple(name for name in ledger.names if name.text not in names),
        skills=quotes(*ledger.skills),
        jobs=commands(ledger.jobs),
        last_answer=next(iter(quotes(ledger.last_answer)), None),
    )


def _bounded_words(words: list[Quote]) -> tuple[Quote, ...]:
    """Bounds the user's quotes. The first message and the rules outlast small talk."""
    if len(words) <= _MOST_WORDS:
        return tuple(words)
    ranked = sorted(words[1:], key=lambda quote: (states_a_rule(quote.text), quote.item_id))
    rules_first, newest = ranked[-_MOST_WORDS // 2 :], words[-_MOST_WORDS // 2 + 1 :]
    return tuple(sorted({words[0], *rules_first, *newest}, key=lambda quote: quote.item_id))


def gather_names(draft: Draft, leaving: Sequence[Entry], ledger: Ledger | None = None) -> Ledger:
    """Adds the names in `leaving` to the ledger, and keeps the ticket ids and the names most used of late."""
    ledger, now = draft.history.ledger if ledger is None else ledger, draft.session.next_item
    uses = {name.text: (name.item_id, name.weight) for name in ledger.names}
    for entry in sorted((entry for entry in leaving[-_NAME_HALF_LIFE:] if entry.id > 0), key=lambda entry: entry.id):
        weight = 1.0 if entry.is_reply or entry.starts_turn or entry.steer else _SEEN_WEIGHT
        for text in entry.names:
            last, earlier = uses.get(text, (0, 0.0))
            uses[text] = max(entry.id, last), weight + earlier

    def worth(text: str) -> float:
        last, weight = uses[text]
        faded = (weight + 5 * ("-" in text and "." not in text)) * 0.5 ** ((now - last) / _NAME_HALF_LIFE)
        return float(faded / max(len(text), 16))

    kept = sorted(uses, key=worth, reverse=True)[:_MOST_NAMES]
    return replace(ledger, names=tuple(Name(uses[text][0], text, round(uses[text][1], 2)) for text in kept))
