"""`sidecar cost`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.cli.layout import Cell, Column
from sidecar.cli.terminal import counted
from sidecar_client import Refused, UnknownSession
from sidecar_protocol import CostResult, Spend

_EXAMPLES = terminal.examples("sidecar cost", "sidecar cost --all", "sidecar cost demo --price-as gpt-5")
_COUNTS = "calls", "input", "cached", "output", "estimated"
_TOTALS = (Column(""), *(Column(title, numeric=True) for title in ("CALLS", "INPUT", "CACHED", "OUTPUT", "COST")))
_SESSIONS = (
    Column("SESSION", gives_way=True),
    *(Column(title, numeric=True) for title in ("CALLS", "COST", "UNMANAGED", "SAVED", "TOKENS SAVED")),
)


@click.command(cls=terminal.Command, epilog=_EXAMPLES)
@click.argument("session_ids", metavar="[SESSION]...", type=terminal.SESSION, nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every stored session.")
@click.option("--workspace", type=click.Path(path_type=Path), help="Every session of this folder and its subfolders.")
@click.option("--price-as", metavar="MODEL", help="Use this model's prices.")
@terminal.json_option
def cost(
    session_ids: tuple[str, ...], every: bool, workspace: Path | None, price_as: str | None, as_json: bool
) -> None:
    """Show what sessions cost, summaries included, beside the same calls with nothing taken out.

    The default is this folder's latest session.
    """
    if sum(map(bool, (session_ids, every, workspace))) > 1:
        raise click.UsageError("Give sessions, --all or --workspace, and only one of them.")
    names = list(dict.fromkeys(session_ids)) or ([] if every or workspace else [viewing.latest()])
    results, skipped = [], False
    with terminal.connected() as client:
        for name in names or [row.session_id for row in viewing.in_workspace(client.sessions(), workspace)]:
            try:
                results.append(client.session(name).cost(price_as=price_as))
            except Refused as error:
                if names or error.reason == "invalidParams":
                    raise
                if not isinstance(error, UnknownSession):
                    skipped = True
                    terminal.warn(f"Session {name} is left out. {error}")
    if as_json:
        terminal.print_json(results)
    elif called := [each for each in results if each.conversation.calls or each.summaries.calls]:
        _print(called)
    else:
        terminal.note("No model call is on record.")
    click.get_current_context().exit(skipped)


def _print(results: Sequence[CostResult]) -> None:
    comparable = [each for each in results if each.is_managed] or results
    counts = [each for each in comparable if not each.unpriced] or comparable
    conversation, summaries = _sum(each.conversation for each in counts), _sum(each.summaries for each in counts)
    total, unmanaged = _sum([conversation, summaries]), _sum(each.unmanaged for each in counts)
    is_managed = any(each.is_managed for each in counts)
    if len(results) > 1:
        layout.table(_SESSIONS, map(_session_row, results))
        terminal.say()
    rows = {"Conversation": conversation, "Summaries": summaries, "Total": total, "Unmanaged": unmanaged}
    layout.table(_TOTALS, (_spend_row(*row) for row in list(rows.items())[: None if is_managed else 1]))
    terminal.say()
    layout.heading(_verdict(total, unmanaged) if is_managed else _never_managed(results))
    for line in _caveats(results, total, len(counts)):
        terminal.say(terminal.one_line(line))


def _sum(spends: Iterable[Spend]) -> Spend:
    parts = list(spends)
    dollars = [each.dollars for each in parts]
    counts = {name: sum(getattr(each, name) for each in parts) for name in _COUNTS}
    return Spend(**counts, dollars=None if None in dollars else sum(filter(None, dollars)))


def _spend_row(title: str, spend: Spend) -> layout.Row:
    about, cached = "~" * bool(spend.estimated), phrases.percent(spend.cached, spend.input)
    figures = f"{spend.input:,}", cached, f"{spend.output:,}"
    return Cell(title, "bold"), spend.calls, *(about + each for each in figures), _money(spend.dollars, about)


def _session_row(result: CostResult) -> layout.Row:
    total, unmanaged = _sum([result.conversation, result.summaries]), result.unmanaged
    spent = Cell(result.session_id, "cyan"), total.calls, _money(total.dollars, "~" * bool(total.estimated))
    if not result.is_managed:
        return *spent, "", "", ""
    saved = None if total.dollars is None or unmanaged.dollars is None else unmanaged.dollars - total.dollars
    gain = Cell(_money(saved), "red" if (saved or 0) < 0 else "")
    return *spent, _money(unmanaged.dollars), gain, f"~{unmanaged.input - total.input:,}"


def _money(dollars: float | None, about: str = "~") -> str:
    if dollars is None:
        return "unknown"
    return f"{about}{'-' * (dollars < 0)}${abs(dollars):,.{4 if 0 < abs(dollars) < 0.1 else 2}f}"


def _verdict(total: Spend, unmanaged: Spend) -> str:
    fewer = unmanaged.input - total.input
    tokens = f"{abs(fewer):,} {'fewer' if fewer >= 0 else 'more'} input tokens"
    if total.dollars is None or not unmanaged.dollars:
        return f"It sent about {tokens}, summaries included."
    saved = unmanaged.dollars - total.dollars
    amount = f"{_money(abs(saved), '')} ({abs(saved) / unmanaged.dollars:.0%})"
    return f"{'Saved about' if saved >= 0 else 'A LOSS of about'} {amount}, with {tokens}, summaries included."


def _never_managed(results: Sequence[CostResult]) -> str:
    name = results[0].session_id if len(results) == 1 else "SESSION"
    return f"These calls did not go through the sidecar. To see what it would have saved: sidecar replay {name}"


def _caveats(results: Sequence[CostResult], total: Spend, added: int) -> Iterator[str]:
    if added < len(results):
        yield f"The totals are of the {counted(added, 'session')} that can be compared."
    if any(each.is_managed for each in results):
        yield "Unmanaged is an estimate: the same calls with the whole conversation in each."
        if too_large := sum(each.too_large for each in results):
            yield (
                f"{too_large:,} of those would not have fit the window. "
                "Against an agent that compacts by itself there, the saving is smaller."
            )
    if total.estimated:
        yield f"~ marks an estimate. No usage was reported for {total.estimated:,} of {counted(total.calls, 'call')}."
    if unpriced := sorted({name for each in results for name in each.unpriced}):
        yield f"No price is known for {', '.join(unpriced)}. --price-as MODEL uses another's."
    if total.dollars is not None:
        yield "Prices are the makers' list prices in US dollars. A subscription or a gateway bills differently."
