"""Compares the daemon with its alternatives on a folder of agents' logs, and prints a Markdown table a window."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from sidecar.importers.records import BadFile
from sidecar_client import BudgetTooSmall
from tests.benchmarks.comparison import contenders
from tests.benchmarks.comparison.logs import read_log, steps
from tests.benchmarks.comparison.peer import deepagents

CONTENDERS = {
    "Sidecar": contenders.sidecar,
    "Sidecar, no model": contenders.sidecar_without_model,
    "deepagents": deepagents,
    "keep-user-text": contenders.keep_user_text,
}
ROWS = {
    "Requests too large for the window": lambda totals: f"{totals['too_large']:,}",
    "Requests with a tool call or result on its own": lambda totals: f"{totals['broken']:,}",
    "Requests without the exact words of the user's latest message": lambda totals: f"{totals['without_task']:,}",
    "Lines needed and out of sight, per 1,000": lambda totals: per_thousand(totals, "lines"),
    "Names needed and out of sight, per 1,000": lambda totals: per_thousand(totals, "names"),
    "Summaries that a model wrote": lambda totals: f"{totals['summaries']:,}",
    "Cost, in millions of input tokens at full price": lambda totals: f"{totals['cost'] / 1e6:.2f}",
}


def per_thousand(totals, kind):
    return f"{1000 * totals[f'{kind}_missing'] / max(totals[f'{kind}_needed'], 1):.0f}"


def logs_in(folder):
    for path in sorted(each for each in folder.rglob("*") if each.is_file()):
        try:
            messages = read_log(path)
        except (BadFile, OSError) as fault:
            print(f"Left out {path}: {fault}.", file=sys.stderr)
        else:
            if any(steps(messages)):
                yield path, messages


def compare(logs, window, summary_tokens):
    """A log counts for all contenders or for none."""
    totals, counted = {name: Counter() for name in CONTENDERS}, 0
    for path, messages in logs:
        print(f"Replaying {path} at {window:,} tokens", file=sys.stderr)
        try:
            scores = {
                name: contenders.replay(each, messages, window, summary_tokens) for name, each in CONTENDERS.items()
            }
        except BudgetTooSmall as error:
            print(f"Left out {path}: {error.message}", file=sys.stderr)
            continue
        counted += 1
        for name, score in scores.items():
            totals[name].update(score)
    print(f"\nLogs: {counted}. Requests: {totals['Sidecar']['requests']:,}. Summaries of {summary_tokens:,} tokens.\n")
    print(f"| Window of {window:,} tokens | {' | '.join(totals)} |\n|---|{'--:|' * len(totals)}")
    for title, figure in ROWS.items():
        print(f"| {title} | {' | '.join(map(figure, totals.values()))} |", flush=True)


parser = argparse.ArgumentParser("python -m tests.benchmarks.comparison", description=__doc__)
parser.add_argument("folder", type=Path, help="searched for anything that `sidecar import` reads")
parser.add_argument("--windows", type=int, nargs="+", default=[64_000, 128_000], metavar="TOKENS")
parser.add_argument("--summary-tokens", type=int, default=2700, metavar="TOKENS")
arguments = parser.parse_args()
if not (found := list(logs_in(arguments.folder))):
    parser.error(f"there is no log with a reply in {arguments.folder}")
for each in arguments.windows:
    compare(found, each, arguments.summary_tokens)
