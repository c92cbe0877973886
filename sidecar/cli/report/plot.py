"""The context over time, as SVG. Only numbers and our own words go in, so it is safe to put in the page as it is."""

import io
from collections.abc import Sequence
from itertools import accumulate

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from sidecar.cli.phrases import KINDS
from sidecar_protocol import Reduction, Sample

COLORS = {
    "system": "#5b6573",
    "tools": "#9aa3b0",
    "instructions": "#c5cbd4",
    "summary": "#7b5cc4",
    "ledger": "#bba6ea",
    "user": "#e8853a",
    "assistant": "#2f9e8f",
    "reasoning": "#9bd4b5",
    "backend_tool_call": "#e3c34f",
    "tool_result": "#8fbce6",
}
_INK, _FAINT, _ALERT = "#1f2630", "#d9dde3", "#c8403a"
_MOST_NUMBERS = 20  # More labels than this would overlap.
_UNMARKED = ("repair", "replace")  # They keep a request valid, and are not there to make room.
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sidecar",
    "font.size": 9.5,
    "text.color": _INK,
    "axes.edgecolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
}


def svg(samples: Sequence[Sample], steps: Sequence[Reduction], trigger_percent: float) -> str:
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(10, 4.2), layout="constrained")
        axes = figure.subplots()
        _draw_levels(axes, samples, trigger_percent)
        _mark_steps(axes, steps)
        axes.set(xlabel="Item", ylabel="Tokens in the request", xmargin=0.01, ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        figure.legend(loc="outside right center", frameon=False, reverse=True)
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    text = drawing.getvalue()
    return text[text.index("<svg") :].replace(' target="_blank"', "")


def _draw_levels(axes: Axes, samples: Sequence[Sample], trigger_percent: float) -> None:
    # An edit takes items back, and the plot must not double back with it.
    at = list(accumulate((sample.last_item for sample in samples), max))
    kinds = [kind for kind in KINDS if any(kind in sample.by_kind for sample in samples)]
    if kinds:
        layers = [[sample.by_kind.get(kind, 0) for sample in samples] for kind in kinds]
        axes.stackplot(at, layers, labels=[KINDS[k] for k in kinds], colors=[COLORS[k] for k in kinds], linewidth=0)
    triggers = [sample.size * trigger_percent / 100 for sample in samples]
    axes.step(at, triggers, "--", where="post", color=_ALERT, linewidth=1, label=f"trigger ({trigger_percent:g}%)")
    axes.step(at, [sample.size for sample in samples], where="post", color=_INK, linewidth=1, label="budget")


def _mark_steps(axes: Axes, steps: Sequence[Reduction]) -> None:
    compactions = [step for step in steps if step.trigger]
    if cuts := [step for step in steps if not step.trigger and step.strategy not in _UNMARKED]:
        at, sizes = [step.last_item for step in cuts], [step.after for step in cuts]
        axes.plot(
            at, sizes, "o", color=_INK, markerfacecolor="white", markersize=4, label="prune or trim", gid="prunes"
        )
    every = len(compactions) // _MOST_NUMBERS + 1
    if compactions:
        at, sizes = [step.last_item for step in compactions], [step.before for step in compactions]
        axes.plot(at, sizes, "v", color=_INK, markersize=6 if every == 1 else 3, label="compaction", gid="compactions")
    for number, step in list(enumerate(compactions, 1))[::every]:
        # Among many markers a number would be lost, so it moves to the top.
        place, link = (step.last_item, step.before if every == 1 else axes.dataLim.ymax), f"#compaction-{number}"
        axes.annotate(str(number), place, xytext=(0, 6), textcoords="offset points", ha="center", url=link)
