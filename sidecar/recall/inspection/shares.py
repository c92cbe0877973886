"""What fills the window now: the largest items, files and commands."""

from collections import Counter, defaultdict

from sidecar.compaction.levels import levels_of
from sidecar.draft import Draft
from sidecar.engine.request_stats import part_tokens, tokens_by_kind, usage_of
from sidecar.history import injected, rounds, tools
from sidecar.history.items import Call, Entry
from sidecar.history.rounds import Exchange
from sidecar.pruning.excerpts import clip
from sidecar.recall.inspection import paths
from sidecar_protocol.overview import OverviewResult, Share

_LISTED = 20
_NAME_CHARS = 120


def overview(draft: Draft) -> OverviewResult:
    history, usage = draft.history, usage_of(draft)
    scale, exchanges = usage.used / max(draft.used, 1), rounds.exchanges(history.entries, draft.spans)

    def share(kind: str, name: str, tokens: Counter[int]) -> Share:
        ids = tuple(item_id for item_id, _ in tokens.most_common())
        return Share(clip(name, _NAME_CHARS), kind, round(tokens.total() * scale), ids, ids[0] in history.pinned)

    def largest(kind: str) -> tuple[Share, ...]:
        named = sorted(subjects[kind].items(), key=lambda pair: -pair[1].total())
        return tuple(share(kind, name, tokens) for name, tokens in named[:_LISTED])

    subjects = _tokens_by_subject(draft, exchanges)
    answered = {each.answerer.id: each.call for each in reversed(exchanges) if each.answerer}
    entries = [entry for entry in (*history.preamble, *history.entries) if _original_id(entry) > 0]
    items = tuple(
        share(_kind(entry), _name(draft, entry, answered.get(entry.id)), Counter({_original_id(entry): entry.tokens}))
        for entry in sorted(entries, key=lambda entry: -entry.tokens)[:_LISTED]
    )
    trigger = min(round(levels_of(draft).trigger * scale), usage.size)
    by_kind = tokens_by_kind(draft)
    return OverviewResult(draft.base.revision, usage, trigger, by_kind, items, largest("file"), largest("command"))


def _tokens_by_subject(draft: Draft, exchanges: list[Exchange]) -> dict[str, dict[str, Counter[int]]]:
    """Counts calls and their results by `file` or `command`, then by its name, then by item."""
    subjects: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    about = [_subjects(draft, each.call) for each in exchanges]
    used = (name for kind, names in about if kind == "file" for name in names)
    files = paths.one_name_each(used, draft.session.profile.workspace)
    for each, (kind, names) in zip(exchanges, about, strict=True):
        whole = sum(len(item.words) + item.opaque_size for item in each.asker.items)
        tokens = Counter({each.asker.id: each.asker.tokens * len(each.call.arguments) // max(whole, 1)})
        if each.answerer and each.answerer.id > 0:
            tokens[each.answerer.id] += part_tokens(each.answerer)[each.part]
        for name in names:
            counts = subjects[kind][files[name] if kind == "file" else name]
            counts.update({item_id: count // len(names) for item_id, count in tokens.items()})
    return subjects


def _subjects(draft: Draft, call: Call) -> tuple[str, list[str]]:
    """Says whether a call is about files or runs a command, and names them."""
    kind = tools.kind_of(call, draft.options.tool_kinds)
    used = paths.used_by(call, kind)
    return ("command", [tools.command_of(call)]) if kind == "run" and not used else ("file", used)


def _original_id(entry: Entry) -> int:
    return entry.sources[-1] if entry.sources else entry.id


def _kind(entry: Entry) -> str:
    sizes = zip(part_tokens(entry), (item.kind for item in entry.items), strict=True)
    return "instructions" if injected.is_instructions(entry) else max(sizes)[1]


def _name(draft: Draft, entry: Entry, answers: Call | None) -> str:
    """Names a result or a call by its tool and subject, and other messages by their first words."""
    if call := answers or next(iter(entry.calls), None):
        kind = tools.kind_of(call, draft.options.tool_kinds)
        subject = tools.command_of(call) if kind == "run" else ", ".join(paths.used_by(call, kind))
        return f"{call.name} {subject or tools.argument_text(call)}"
    texts = (item.text or "".join(f"({media.kind})" for media in item.media) for item in entry.items)
    return injected.user_words(entry) or next(filter(None, texts), f"({entry.kind})")
