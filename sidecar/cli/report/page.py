"""Gathers what the daemon knows of a session, and fills in the template."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sidecar.cli import phrases, terminal
from sidecar.cli.comparison import Comparison
from sidecar.cli.report import plot
from sidecar.history import ranges
from sidecar.version import VERSION
from sidecar_client import Client
from sidecar_protocol import Reduction


class _Group(NamedTuple):
    strategy: str
    steps: list[Reduction]
    freed: int


def render(client: Client, session_id: str, comparison: Comparison | None = None) -> str:
    session = client.session(session_id)
    status, timeline = session.status(), session.timeline()
    samples, steps = timeline.samples, timeline.steps
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: terminal.safe(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "span": ranges.span}
    return environment.get_template("page.html").render(
        status=status,
        comparison=comparison,
        plot=Markup(plot.svg(samples, steps, status.options["triggerPercent"])) if status.items else None,
        colors=plot.COLORS,
        compactions=[step for step in steps if step.trigger],
        groups=_by_strategy([step for step in steps if not step.trigger]),
        segments={row.number: row for row in session.segments()},
        active={summary.id for summary in status.summaries},
        phrases=phrases,
        counted=terminal.counted,
        version=VERSION,
    )


def _by_strategy(steps: Sequence[Reduction]) -> list[_Group]:
    """The one that freed the most comes first."""
    grouped = defaultdict(list)
    for step in steps:
        grouped[step.strategy].append(step)
    groups = (_Group(name, some, sum(step.before - step.after for step in some)) for name, some in grouped.items())
    return sorted(groups, key=lambda group: -group.freed)
