"""`sidecar status`."""

from collections.abc import Iterator, Mapping, Sequence

import click
from msgspec.structs import replace

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.cli.layout import Cell, Column
from sidecar.cli.terminal import counted
from sidecar.recall.markdown import listed
from sidecar_protocol import Learned, Share, StatusResult

_TOKENS = Column("TOKENS", numeric=True)
_SHARE = Column("SHARE", numeric=True)
_LISTED = 5


@click.command(cls=viewing.Command, epilog=terminal.examples("sidecar status", "sidecar status api --json"))
@viewing.session_argument
@terminal.json_option
def status(session_id: str, as_json: bool) -> None:
    """Show what fills a session's window, down to the largest files, commands and items."""
    with terminal.session_named(session_id) as session:
        now = session.status()
        if as_json:
            terminal.print_json(now)
            return
        largest = session.overview()
    facts = ((Cell(name, "bold"), value) for name, value in _facts(now) if value)
    layout.table((Column(""), Column("", gives_way=True, wraps=True)), facts)
    _shares("KIND", {phrases.KINDS.get(kind, kind): tokens for kind, tokens in now.by_kind.items()}, now.usage.used)
    _shares("RESULTS OF", now.by_tool, now.usage.used)
    _largest("LARGEST FILES", largest.files, now.usage.used, now.workspace)
    _largest("LARGEST COMMANDS", largest.commands, now.usage.used)
    items = [replace(each, name=f"{each.kind.replace('_', ' ')}: {each.name}") for each in largest.items]
    _largest("LARGEST ITEMS", items, now.usage.used, now.workspace)
    summaries = [
        (str(each.id), each.tokens, str(each.level), each.summarizer, listed(each.source_ids)) for each in now.summaries
    ]
    layout.section(
        (Column("SUMMARY"), _TOKENS, Column("LEVEL"), Column("BY"), Column("ITEMS", gives_way=True)), summaries
    )
    pins = [(f"item {pin.item_id}" if pin.item_id else "text", pin.tokens, pin.text) for pin in now.pins]
    layout.section((Column("PIN"), _TOKENS, Column("TEXT", gives_way=True)), pins)
    learned = [(each.name, _value(each), _cause(each)) for each in now.learned]
    layout.section((Column("LEARNED"), Column("VALUE"), Column("CAUSE", gives_way=True, wraps=True)), learned)


def _value(learned: Learned) -> str:
    match learned.value:
        case True:
            return "yes"
        case list(names):
            return ", ".join(names)
    return f"{learned.value:,}"


def _cause(learned: Learned) -> str:
    left = learned.items_left
    return learned.cause if left is None else f"{learned.cause}; lifted after {counted(left, 'more item')}"


def _facts(now: StatusResult) -> Iterator[tuple[str, str | None]]:
    usage, own = now.usage, f" ({now.agent_compactions:,} by the agent itself)" * bool(now.agent_compactions)
    history = counted(now.turns, "turn"), counted(now.items, "item"), counted(now.transcript_tokens, "token")
    yield "Session", now.session_id
    yield "Title", now.title or now.first_prompt
    yield "Workspace", now.workspace
    yield "Parent", now.parent_id
    yield "Fork of", now.forked_from
    yield "Agent", now.agent
    yield "Model", f"{now.model.name} ({now.dialect})"
    yield "History", ", ".join([*history, counted(now.compactions, "compaction") + own])
    yield "Started", phrases.moment(now.created_at)
    yield "Updated", f"{phrases.moment(now.updated_at)}, revision {now.revision}"
    trigger = now.options["triggerPercent"]
    outlook = "the next request will compact it" if usage.used > usage.size else f"compacts at {trigger:g}%"
    yield "Window", f"{phrases.fullness(usage.used, usage.size, usage.estimated)}; {outlook}"
    if last := now.reported:
        window = now.model.context_window
        share = f"{last.input:,} of {window:,} tokens ({phrases.percent(last.input, window)})"
        yield "Agent had", f"{share} in its last request, as the provider counted; {last.cached:,} were cached"
    yield "Under way", f"a summary ({job.strategy}): {job.reason}" if (job := now.compacting) else None
    yield "Turn", "held by a client" if now.turn_held else None


def _shares(title: str, tokens: Mapping[str, int], whole: int) -> None:
    rows = [
        (name, count, phrases.percent(count, whole), layout.bar(count / max(whole, 1)))
        for name, count in tokens.items()
    ]
    layout.section((Column(title, gives_way=True), _TOKENS, _SHARE, Column("")), rows)


def _largest(title: str, shares: Sequence[Share], whole: int, workspace: str | None = None) -> None:
    rows = [
        (layout.within(workspace, each.name), each.tokens, phrases.percent(each.tokens, whole), _ids(each))
        for each in shares[:_LISTED]
    ]
    layout.section((Column(title, gives_way=True), _TOKENS, _SHARE, Column("ITEM")), rows)


def _ids(share: Share) -> str:
    first, *others = share.item_ids
    return f"{first} and {len(others)} more" if others else str(first)
