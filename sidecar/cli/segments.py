"""`sidecar segments`."""

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.cli.layout import Column
from sidecar.history import ranges
from sidecar_protocol import SegmentRow

_COLUMNS = (
    Column("SEGMENT", numeric=True),
    Column("WRITTEN"),
    Column("ITEMS"),
    Column("TURNS"),
    Column("BYTES", numeric=True),
    Column("KEYWORDS", gives_way=True),
)


@click.command(cls=viewing.Command, epilog=terminal.examples("sidecar segments api", "sidecar segments api 2 | less"))
@viewing.session_argument
@click.argument("number", type=terminal.POSITIVE, required=False)
@terminal.json_option
def segments(session_id: str, number: int | None, as_json: bool) -> None:
    """List what each compaction set aside. With NUMBER, print that segment, which is Markdown."""
    with terminal.session_named(session_id) as session:
        answer = session.read_segment(number) if number else session.segments()
    if as_json:
        terminal.print_json({"number": number, "text": answer} if number else answer)
    elif isinstance(answer, str):
        terminal.say(answer.removesuffix("\n"))
    elif answer:
        layout.table(_COLUMNS, map(_cells, answer))
    else:
        terminal.note("No segments. A compaction writes one, unless compaction_mode says otherwise.")


def _cells(row: SegmentRow) -> layout.Row:
    turns = ranges.span(((row.first_turn, row.last_turn),))
    when = phrases.moment(row.time)
    return str(row.number), when, ranges.span(row.source_ids), turns, row.bytes, ", ".join(row.keywords)
