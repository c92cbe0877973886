"""`sidecar explain`."""

from textwrap import indent

import click

from sidecar.cli import layout, phrases, terminal, viewing
from sidecar.history.events import RESTART
from sidecar_protocol import ExplainResult, Reduction


@click.command(cls=viewing.Command, epilog=terminal.examples("sidecar search INC-42 api", "sidecar explain api 42"))
@viewing.session_argument
@click.argument("item", metavar="ITEM", type=terminal.POSITIVE, required=False)
@terminal.json_option
def explain(session_id: str, item: int | None, as_json: bool) -> None:
    """Say where an item is now, and which logged steps put it there."""
    if item is None:
        raise click.UsageError("Missing argument 'ITEM'.")
    with terminal.session_named(session_id) as session:
        found = session.explain(item)
    if as_json:
        terminal.print_json(found)
        return
    layout.heading(f"Item {item} {_place(found)}.")
    if found.pinned:
        terminal.say("It is pinned, so every request holds its text word for word.")
    kinds = ", ".join(kind.replace("_", " ") for kind in found.kinds)
    appended = f"appended in turn {found.turn}: {kinds}, {terminal.counted(found.tokens, 'token')}"
    _section("What happened", "\n".join([_logged(found.revision, found.time, appended), *map(_step, found.steps)]))
    _section("The original", found.excerpt)
    _section("What the model sees in its place", found.shown or "")
    if found.rewound_at:
        terminal.say(f"\nTo bring it back: sidecar rewind {session_id} --to-revision {found.revision}")
    elif found.place != "rewound":
        terminal.say(f"\nTo read it in full: sidecar show {session_id} {item}")


def _place(found: ExplainResult) -> str:
    if summary := found.summary:
        return f"has left the request. Summary {summary.id} stands for {phrases.items(summary.source_ids)}"
    if found.place == "dropped" and found.steps and found.steps[-1].strategy == RESTART:
        return "left the request when the agent compacted by itself"
    return {
        "request": "is in the request, " + ("less the parts that may not be sent" if found.steps else "word for word"),
        "shortened": f"is in the request, shortened from {phrases.shrinkage(found.tokens, found.tokens_now)}",
        "dropped": "was dropped from the request",
        "rewound": f"is not on the current branch. A rewind or an edit left it at revision {found.rewound_at}",
    }[found.place]


def _step(step: Reduction) -> str:
    what = f"{step.trigger} compaction ({step.strategy})" if step.trigger else step.strategy
    outcome = [phrases.items(step.source_ids), f"the request went from {phrases.shrinkage(step.before, step.after)}"]
    if step.summary:
        outcome.append(f"summary {step.summary.id}, by {step.summary.summarizer}")
    if step.segment:
        outcome.append(f"segment {step.segment}")
    return f"{_logged(step.revision, step.time, f'{what}: {step.reason}')}\n  {terminal.one_line('; '.join(outcome))}"


def _logged(revision: int, time: float, what: str) -> str:
    return f"{phrases.moment(time)}, revision {revision}, {terminal.one_line(what)}"


def _section(title: str, text: str) -> None:
    if text:
        terminal.say()
        layout.heading(title)
        terminal.say(indent(terminal.safe(text).rstrip(), "  "))
