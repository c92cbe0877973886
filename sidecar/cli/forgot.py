"""`sidecar forgot`."""

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.cli.layout import Cell, Column
from sidecar_protocol import CompactionRow, HandoverResult

_FATES = {
    "left": ("NO LONGER IN THE REQUEST", "red"),
    "mentioned": ("ONLY MENTIONED", "yellow"),
    "kept": ("KEPT WORD FOR WORD", "green"),
}


@click.command(cls=viewing.Command, epilog=terminal.examples("sidecar forgot", "sidecar forgot api 2 --all"))
@viewing.session_argument
@click.argument("number", type=terminal.POSITIVE, required=False)
@click.option("--all", "every", is_flag=True, help="List everything, not only the newest 8 of each kind.")
@terminal.json_option
def forgot(session_id: str, number: int | None, every: bool, as_json: bool) -> None:
    """List the instructions, decisions and files that a compaction kept, and those that left.

    NUMBER counts a session's compactions from 1, the agent's own included. The default is the latest.
    """
    with terminal.session_named(session_id) as session:
        count, workspace = len(session.compactions()), session.status().workspace
        found = session.handover(number, in_full=every) if count or number else None
    if as_json:
        terminal.print_json(found)
    elif found is None:
        terminal.say(f"Session {session_id} has not been compacted.")
    else:
        layout.heading(_headline(found.compaction, count))
        _print_memories(found, workspace)
        terminal.note("")
        if found.omitted:
            terminal.note(f"To list the older ones too: sidecar forgot {session_id} {found.compaction.number} --all")
        terminal.note(f"To read an item in full: sidecar show {session_id} ITEM")
        terminal.note(f"To keep it in every request: sidecar pin {session_id} --item ITEM")


def _headline(row: CompactionRow, count: int) -> str:
    when, gain = phrases.moment(row.time), phrases.shrinkage(row.before, row.after)
    return f"Compaction {row.number} of {count}, {when}: {gain}, {phrases.writer(row.summarizer)}."


def _print_memories(found: HandoverResult, workspace: str | None) -> None:
    for fate, (title, colour) in _FATES.items():
        rows = [
            (str(each.item_id), Cell(each.kind, colour), layout.within(workspace, each.text))
            for each in found.memories
            if each.fate == fate
        ]
        layout.section((Column("ITEM", numeric=True), Column("KIND"), Column(title, gives_way=True)), rows)
        if more := found.omitted.get(fate):
            layout.heading(f"and {more:,} older", "dim")
    if not found.memories:
        terminal.say("It covered no instruction, decision or file.")
