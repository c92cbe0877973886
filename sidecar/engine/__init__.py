"""Each request of the protocol as a decision: a draft and params in, events out.

Invariant: a decision that raises has changed nothing, since only the daemon can store a draft.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar, TypeVarTuple

from sidecar.draft import Draft
from sidecar.engine import reasoning
from sidecar.engine.system_and_tools import recount
from sidecar.history.events import Rewound, Sent

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def decide(draft: Draft, decision: Callable[[Draft, *Arguments], T], *arguments: *Arguments) -> T:
    """Runs a decision that is to be stored. It starts with current counts, and ends with no void reasoning."""
    if draft.history.estimated and not draft.rules.count.estimated:
        recount(draft)
    result = decision(draft, *arguments)
    reasoning.unbind(draft, _settled_events(draft))
    return result


def _settled_events(draft: Draft) -> int:
    """Counts the first events, whose rewrites void nothing: a request holds them, or they restore an earlier state."""
    settled = 0
    for at, (before, event) in enumerate(pairwise([None, *draft.events]), 1):
        if isinstance(event, Sent) or isinstance(before, Rewound):
            settled = at
    return settled
