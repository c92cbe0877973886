"""The ledger as the model reads it, within an allowance. The sections take their turns by what is worst to lose."""

from collections.abc import Iterator, Sequence
from itertools import islice

from sidecar.compaction import todos
from sidecar.compaction.ledger import BARE_WORDS, is_git_state
from sidecar.compaction.selection import Line, quoted, select
from sidecar.compaction.snippets import is_among, lines_of
from sidecar.draft import Draft
from sidecar.history import injected, tools
from sidecar.history.names import distinct_names
from sidecar.history.standing import states_a_rule
from sidecar.history.state import Command, Ledger, Quote

# Each section's part of the allowance, at most. They add up to more than 1, since few sessions fill them all.
_WORDS, _SKILLS, _PLAN, _NAMES, _LIST = 0.6, 0.4, 0.3, 0.08, 0.07
_FIRST_QUOTE, _ONE_QUOTE = 0.36, 0.15
_LEAST_SECTION = 120  # Tokens. In a small window the first sections still say something.
_FILES_IN_HAND = 4  # What an agent wrote to a file that it has since left, it rarely quotes again.
_SHORT_WORDS = 400  # Characters. A ban that we do not recognise as one is mostly this short.
_TAIL_COMPARED = 60  # Messages.
_LAST_COMMITS = 8
_LEFT_OUT = " (some are left out)"


def ledger_text(draft: Draft, ledger: Ledger, allowance: int) -> str:
    if allowance <= 0:
        return ""
    count, left = draft.rules.count, allowance

    def section(title: str, share: float, lines: Sequence[Line]) -> str:
        nonlocal left
        overhead = count(f"## {title}{_LEFT_OUT}") + 2
        chosen = select(lines, int(min(max(allowance * share, _LEAST_SECTION), left)) - overhead, count)
        left -= sum(chosen.values()) + overhead if chosen else 0
        note = _LEFT_OUT if len(chosen) < len(lines) else ""
        return "\n".join([f"## {title}{note}", *(lines[at].text for at in chosen)]) if chosen else ""

    unknown = [command for command in ledger.commands if command.outcome == "unknown"]
    git = [f"[{each.result_id}] {each.detail}" for each in ledger.commands if is_git_state(each)]
    known = [each for each in ledger.commands if each.outcome != "unknown" and not is_git_state(each)]
    jobs = [f"[{job.item_id}] id {job.detail}: {job.text}" for job in ledger.jobs]
    plan = list(filter(str.strip, ledger.plan.text.splitlines())) if ledger.plan else []
    closed = [at for at, line in enumerate(plan) if todos.is_closed(line)]
    todo = [Line(line, -at - len(plan) * (at in closed)) for at, line in enumerate(plan) if at not in closed[:-3]]
    texts = [
        section(
            "The user's earlier words, which hold unless later ones differ", _WORDS, _words(draft, ledger, allowance)
        ),
        section("Calls whose outcome is unknown", 2 * _LIST, _commands(unknown)),
        section("Background jobs, running when last seen", 2 * _LIST, _newest_first(jobs)),
        section("Skills that you loaded, which still apply", _SKILLS, list(_skills(draft, ledger.skills))),
        section(f"Latest plan, as of [{ledger.plan and ledger.plan.item_id}]", _PLAN, todo),
        section("Branch and latest commits", _LIST, _newest_first(git[-_LAST_COMMITS:])),
        section("Files changed", 2 * _LIST, _newest_first([use.path for use in ledger.files if use.changed])),
        section("Latest commands and their outcomes, in order", _LIST, _commands(known)),
        section("Files read", _LIST / 2, _newest_first([use.path for use in ledger.files if not use.changed])),
    ]
    names = section("Other names that came up", _NAMES, _names(draft, ledger, "\n".join(texts)))
    code = section("Parts of the files that you are editing, before any calls below", 1, list(_code(draft, ledger)))
    return "\n\n".join(filter(None, [*texts, code, names]))


def _newest_first(lines: Sequence[str]) -> list[Line]:
    return [Line(line, index) for index, line in enumerate(lines)]


def _words(draft: Draft, ledger: Ledger, allowance: int) -> list[Line]:
    """Ranks the user's quotes: the first, the rules and the last, then short ones, then long ones, then bare ones."""
    lines, quotes = [], ledger.user_words
    for index, quote in enumerate(quotes):
        text, most = quote.text, max(int(allowance * (_ONE_QUOTE if index else _FIRST_QUOTE)), 40)
        if len(text) > most // 2 and (tokens := draft.rules.count(text)) > most:
            text = quoted(text, len(text) * most // tokens, quote.item_id, draft.log_to_quote)
        if index == 0 or states_a_rule(text):
            rank = 3 if index == 0 else 2
        else:
            rank = 1 if index == len(quotes) - 1 else 0 if len(text) <= _SHORT_WORDS else -1
        lines.append(Line(f"[{quote.item_id}] {text}", rank + index / len(quotes)))
        if quote.about:
            lines.append(Line(f"  in answer to your {quote.about}", min(rank, 1) - 0.75 + index / len(quotes)))
    opening = injected.user_words(draft.history.entries[0]) if draft.history.entries else ""
    if (asked := ledger.last_answer) and 0 < len(opening) <= BARE_WORDS:
        lines.append(Line(f"The user's next message answers your [{asked.item_id}] {asked.text}", 1))
    return lines


def _skills(draft: Draft, skills: Sequence[Quote]) -> Iterator[Line]:
    """Names every skill with the way back to it, and then gives the text of the newest that fit."""
    for index, skill in enumerate(skills):
        where = tools.pointer(skill.item_id, draft.log_to_quote)
        yield Line(f"### {skill.about} (load it again, or see {where})", len(skills) + index)
        if len(skill.text) > len(skill.about) + BARE_WORDS:  # Not a mere receipt.
            yield Line(skill.text, index)


def _commands(commands: Sequence[Command]) -> list[Line]:
    """Ranks the last run of each command, the newest first. Failures are favoured, and mere looks left out."""
    last_run = {command.text: index for index, command in enumerate(commands)}
    lines = []
    for index, command in enumerate(commands):
        if last_run[command.text] == index and (command.outcome == "unknown" or not tools.only_looks(command.text)):
            outcome = {
                "ok": command.detail or "ok",
                "failed": f"failed: {command.detail}",
                "unknown": "outcome unknown",
            }
            rank = index + 10 * (command.outcome != "ok")
            lines.append(Line(f"[{command.item_id}] {command.text} → {outcome[command.outcome]}", rank))
    return lines


def _code(draft: Draft, ledger: Ledger) -> Iterator[Line]:
    """Yields the snippets of the files in hand, the latest file first, but for those that the tail shows anew."""
    tail = draft.history.entries[-_TAIL_COMPARED:] if ledger.edits else []
    calls = [call for entry in tail for call in entry.calls]
    touched = [*(use.path for use in ledger.files), *(path for call in calls for path in tools.paths_of(call))]
    edited = {edit.about for edit in ledger.edits}
    in_hand = [path for path in dict.fromkeys(reversed(touched)) if path in edited][:_FILES_IN_HAND]
    changes = [change for call in calls for change in tools.changes_by(call)]
    shown = lines_of("\n".join([*(entry.text_of("tool_result") for entry in tail), *(each.new for each in changes)]))
    rewritten = {each.path for each in changes if each.is_whole}
    for edit in sorted(ledger.edits, key=lambda edit: edit.about):
        if edit.about in in_hand and edit.about not in rewritten and not is_among(edit.text, shown):
            text = f"### [{edit.item_id}] {_short_path(edit.about, touched)}\n{edit.text.rstrip()}"
            yield Line(text, edit.item_id / draft.session.next_item - in_hand.index(edit.about))


def _short_path(path: str, others: Sequence[str]) -> str:
    """The shortest end of a path that no other path has."""
    parts = path.split("/")
    ends = ("/".join(parts[-count:]) for count in range(1, len(parts)))
    return next((end for end in ends if not any(f"/{o}".endswith(f"/{end}") for o in others if o != path)), path)


def _names(draft: Draft, ledger: Ledger, shown: str) -> list[Line]:
    """Lists the names that the request holds nowhere else, the most used first."""
    present = distinct_names("\n".join([shown, *(summary.text for summary in draft.history.summaries)]))
    for entry in draft.history.entries[-_TAIL_COMPARED:]:
        present |= entry.names
    absent = (name.text for name in ledger.names if name.text not in present)
    return [Line(" ".join(row), 0) for row in iter(lambda: list(islice(absent, 8)), [])]
