"""What to do when a model's summary fails or is late."""

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction.compacting import Cause
from sidecar.errors import Refusal
from sidecar_protocol.compactions import Compaction
from sidecar_protocol.errors import Choice
from sidecar_protocol.options import OnFailure, Options

# Pass 1, then pass 2, and once more if a change voids either. A history that keeps changing is extracted.
_MOST_WAITS = 4
_KEPT_CHANGING = "the history kept changing under the summary"
_TOO_LATE = "no summary came before the deadline"
_CHOICES = (Choice("Summarize without a model", "degrade"), Choice("Ask the model again", "ask"))


class Fallback(Struct, frozen=True):
    """Why the summary is to be extracted, and the job that this takes over from, if any.

    It `is_chosen` where no model was meant to write it, so that the user needs no telling.
    """

    reason: str
    compaction_id: str | None = None
    is_chosen: bool = False

    def explaining(self, cause: Cause) -> Cause:
        fallback = None if self.is_chosen else self.reason
        return replace(cause.because(self.reason), compaction_id=self.compaction_id, fallback=fallback)


class SummaryStatus(Struct, frozen=True):
    """How a session's summary calls stand.

    `last_failure` is of a compaction's own call, until something has come of it. `is_resting` is the pause after any
    failure. `running` is the id of the job under way, which `is_overdue` once a request has given up on it.
    `outage` is the cause for which the summarizer is rested. It `hangs` if it keeps timing out.
    """

    has_model: bool
    last_failure: Compaction | None = None
    is_resting: bool = False
    running: str | None = None
    is_overdue: bool = False
    outage: str | None = None
    hangs: bool = False

    @property
    def owed(self) -> Compaction | None:
        """The failure of an automatic compaction, which is still due."""
        return self.last_failure if self.last_failure and self.last_failure.trigger != "manual" else None

    @property
    def may_ask(self) -> bool:
        """Whether a request may start a summary that it need not wait for."""
        return not ((self.owed or self.outage) and self.is_resting)

    @property
    def may_prefire(self) -> bool:
        return self.has_model and not (self.running or self.owed or self.is_resting)


def for_prepare(options: Options, status: SummaryStatus) -> Fallback | None:
    """Why a request that needs a summary is not to ask a model for it."""
    failure = _after(status.owed) or _while_rested(status)
    return _without_model(options, status) or (failure if options.on_failure == "degrade" else None)


def instead_of_waiting(options: Options, status: SummaryStatus, waits: int, *, is_late: bool) -> Fallback | None:
    """Decides for a request that needs a summary to fit: None to wait, a fallback, or a refusal at once."""
    if (failure := _after(status.owed)) and (waits or status.is_resting):
        raise refusal(options.on_failure, failure)
    if rested := _while_rested(status):
        raise refusal(options.on_failure, rested)
    if is_late or waits >= _MOST_WAITS:
        return Fallback(_TOO_LATE if is_late else _KEPT_CHANGING, status.running)
    return None


def for_compact(
    options: Options, status: SummaryStatus, asked: OnFailure | None, own_failure: Compaction | None, waits: int
) -> Fallback | None:
    """Why a manual compaction is not to ask a model. Raises if its own call has failed and may not be replaced."""
    on_failure = asked or options.on_failure
    if failure := _after(own_failure):
        if on_failure != "degrade":
            raise refusal(on_failure, failure)
        return failure
    # An explicit `degrade` after a failure or a missed deadline is the user's decision not to wait for the model.
    chosen = Fallback(_TOO_LATE, status.running) if status.is_overdue else _after(status.last_failure)
    if asked == "degrade" and chosen:
        return chosen
    if on_failure == "degrade" and status.hangs:  # Any other fault shows quickly, and the user may have mended it.
        return _while_rested(status)
    return _without_model(options, status) or (Fallback(_KEPT_CHANGING) if waits >= _MOST_WAITS else None)


def refusal(on_failure: OnFailure, why: Fallback) -> Refusal:
    message = f"The conversation was not compacted, because {why.reason}. Nothing is lost."
    if on_failure == "ask":
        return Refusal("needsUserDecision", f"{message} Choose how to go on.", choices=_CHOICES)
    return Refusal("compactionFailed", f"{message} Try again, or call context/compact with onFailure: degrade.")


def _without_model(options: Options, status: SummaryStatus) -> Fallback | None:
    if status.has_model:
        return None
    reason = "the summarizer is extractive" if options.summarizer == "extractive" else "no model is offered"
    return Fallback(reason, is_chosen=True)


def _while_rested(status: SummaryStatus) -> Fallback | None:
    return Fallback(f"the summarizer is rested after failing: {status.outage}") if status.outage else None


def _after(failure: Compaction | None) -> Fallback | None:
    return Fallback(f"the model's summary failed: {failure.reason}") if failure else None
