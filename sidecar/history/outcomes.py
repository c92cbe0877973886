"""Reads from a tool's result how the call went: a failure, a verdict, the user's answer, a job that runs on."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from sidecar.history import tools
from sidecar.history.items import Call, Item
from sidecar.history.names import TICKET
from sidecar.history.rounds import Exchange
from sidecar.history.standing import states_a_rule
from sidecar_protocol.options import ToolKind

_EDGE = 400  # A harness reports the exit code at one end of the output; a match further in is quoted text.
_SHORT_OUTPUT = 160  # Characters.

_FAILED_EXIT = re.compile(
    r"(?:exit(?:ed with)? (?:code|status)|<returncode>|\"exit_code\")[: ]{0,3}-?[1-9]\d{0,2}\b", re.IGNORECASE
)
_FAILED_START = re.compile(
    r"\s{0,9}(?:<tool_use_error>|error\b|fatal:|Traceback \(most|\[[^\]\n]{1,80} failed;"
    r"|(?:could not|failed to) (?:find|edit|apply|write)|apply_patch verification failed)",
    re.IGNORECASE,
)
_ERROR_LINE = re.compile(r"error\b|\bfail(?:ed|ing|ure)?\b|fatal|panic|exception|not found|denied", re.IGNORECASE)
_HARNESS = re.compile(
    r"\A(?:(?:Command|Directory|Chunk ID|Exit code|Wall time): .{0,4000}?)?^Output:(?: \(empty\))?"
    r"|^(?:\w+: \(none\)|Background PIDs: \(none\)|Exit Code: 0|Process Group PGID: \d+)$"
    r"|</?output>|<returncode>\d+</returncode>"
    r"|\x1b\[[\d;]*m"  # A terminal's colours.
    r"|\A\[[^\]\n]{1,100} result omitted \([^\n]*",  # Our own stub.
    re.DOTALL | re.MULTILINE,
)
_VERDICT = re.compile(r"\b(?:pass(?:ed|ing)?|ok|succe\w+|fail\w*|errors?|warnings?|issues?)\b", re.IGNORECASE)
_FAILED_TESTS = re.compile(r"^.{0,80}\b[1-9]\d* fail(?:ed|ing)\b.{0,80}$", re.MULTILINE)
GIT_STATE = re.compile(
    r"^(?:\[[^\]\n]{1,100} [0-9a-f]{7,40}\] |Switched to .{0,12}branch |HEAD is now at |Successfully rebased"
    r"|https://\S+/(?:pull|merge_requests)/\d+$).*",
    re.MULTILINE,
)
"""The line in which git names a new commit or the branch, or a forge names a new pull request."""

_REFUSED = re.compile(
    r"""\s{0,9}(?:error:\ |<tool_use_error>|\[Operation\ Cancelled\]\ Reason:\ )?(?:
        (?:the\ )?user\ (?:has\ )?(?:denied|rejected|declined|refused|cancell?ed|dismissed|did\ not\ allow
                                    |chose\ not\ to|(?:doesn't|does\ not)\ want\ to)
      | (?:[\w`]+\ ){0,5}(?:denied|rejected|declined|cancell?ed|aborted|blocked)\ by\ (?:the\ )?user
      | permission\ (?:to\ use|for\ this)\ .{0,200}?denied | \{\s*"status":\s*"denied"
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_GIVES_WORDS = re.compile(
    r'(?:said|feedback|reason(?: for the rejection)?|message|comment|instructions?|(?<=by user)|(?<=the user))"?:\s*',
    re.IGNORECASE,
)
# With no such label, a rule in a second sentence is the user's, unless it speaks of the user or tools as harnesses do.
_SECOND_SENTENCE = re.compile(r".{0,200}?[.!]\s+(?!.*\b(?:user|tool))(?=.{1,300}\Z)", re.DOTALL | re.IGNORECASE)
_UNANSWERED = re.compile(r"\s{0,9}(?:<tool_use_error>|Traceback \(most|error\b[^\n:;.]{0,60}:)", re.IGNORECASE)
_AROUND_WORDS = re.compile(
    r"<system-reminder>.*|</?(?:feedback|answer|user_message|tool_use_error)>|\AUser has answered your questions: "
    r"|\. You can now continue with the user's answers in mind\.",
    re.DOTALL,
)

_EDIT_OUTCOME = re.compile(
    r"(?<![\w/.-])(?:succe\w+|updated|created|applied|edited|modified|replaced|wr[io]t\w+|saved|done"
    r"|(?P<denial>no|not|\w+n['’]t|cannot|unable|(?:den|reject|refus|declin|block|skip|cancel|abort|fail)\w*))"
    r"(?![\w/-]|\.\w)",
    re.IGNORECASE,
)

_RUNS_ON = re.compile(r"background|\basync\b|\bspawn|running with|still running", re.IGNORECASE)
# A command may print this of anything, so it counts only in another tool's answer.
_HAS_STARTED = re.compile(r'\A(?:started|launched|queued)\b|\bstat(?:us|e)"?: ?"?(?:running|queued)', re.IGNORECASE)
_JOB_ID = re.compile(r"""(?:\b(?i:p?id)|[a-z]Id|_id)(?:["']?\s?[:=]\s?["'`]?|\s(?=[\w-]*\d))(\w[\w-]{0,63})""")
_NAMED_JOB = re.compile(r"\b(?:job|agent|task|process) [#`]?(?=[\w-]*\d)(\w[\w-]{0,63})", re.IGNORECASE)
_JOB_STATUS = re.compile(
    r"\b(?:running|in.progress|pending|timed.out"
    r"|(?P<ended>completed|exited|finished|failed(?! to)|errored|killed|stopped))\b",
    re.IGNORECASE,
)
_JOB_OUTPUT = re.compile(r"\nOutput:.*|<(stdout|stderr|output)>.*?(?:</\1>|\Z)", re.DOTALL)
_STOPS = re.compile(r"kill|stop|close|cancel|terminate", re.IGNORECASE)

_GIT_UNDO = re.compile(
    r"\bgit (?:restore(?! --staged)|checkout (?:\S+ )?--|reset --hard|revert"
    r"|stash(?! (?:list|show|drop|pop|apply))(?!(?s:.*)git stash (?:pop|apply)))\s?[^&;|\n]*"
)
_SAYS_UNDONE = re.compile(
    r"^.{0,300}?\b(?<!\bbe )(?<!\bnot )(?<!n['’]t )"
    r"(?:(reverted|undid|undone|rolled back|discarded)|was modified)\b.{0,300}",
    re.IGNORECASE | re.MULTILINE,
)
_UNDOES_ALL = re.compile(
    r"\Agit (?:reset --hard(?: HEAD)?|(?:restore|checkout --) \.)\s*\Z|\ball (?:\w+ ){0,2}(?:changes|edits)\b"
)


class Undoing(NamedTuple):
    """The words that say that files changed behind the agent's edits. With `is_revert`, they changed back."""

    text: str
    is_revert: bool

    @property
    def is_total(self) -> bool:
        return _UNDOES_ALL.search(self.text) is not None

    def names(self, path: str) -> bool:
        return re.search(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w-])", self.text) is not None


def undoing(text: str, *, is_command: bool) -> Undoing | None:
    """Finds where a git command, the user or the host undoes edits or changes a file."""
    found = (_GIT_UNDO if is_command else _SAYS_UNDONE).search(text[: 10 * _EDGE])
    return found and Undoing(found[0], is_command or bool(found[1]))


def is_refusal(item: Item) -> bool:
    """Whether the user did not let the call run."""
    return _REFUSED.match(item.text) is not None


def failure_of(item: Item) -> str | None:
    """The line that best shows that a result is an error; None if it does not look like one."""
    text = item.text
    if is_refusal(item):
        return "the user refused it"
    exit_code = _FAILED_EXIT.search(text[:_EDGE]) or _FAILED_EXIT.search(text[-_EDGE:])
    if not (item.failed or exit_code or _FAILED_START.match(text)):
        return None
    said = [line for line in map(str.strip, _output(text).splitlines()) if line and not _FAILED_EXIT.match(line)]
    return _errors(said) or (said[-1][:160] if said else exit_code.group() if exit_code else "")


def is_denial(item: Item) -> bool:
    """Whether an edit's result says no before it says yes. Hosts word their refusals freely, and may not mark them."""
    found = _EDIT_OUTCOME.search(item.text[:_EDGE].strip().partition("\n")[0])
    return bool(found and found["denial"])


def _errors(lines: Iterable[str]) -> str:
    """A run's first error, which is mostly the cause, and its last, which is mostly the count."""
    errors = [line for line in map(str.strip, lines) if _ERROR_LINE.search(line) and " " in line]
    return " … ".join(dict.fromkeys(line[:160] for line in errors[:1] + errors[-1:]))


def verdict_of(item: Item) -> str:
    """What a command that succeeded reported: a commit or a branch, a short output whole, or how it closes."""
    output = _output(item.text)
    if state := GIT_STATE.findall(output):
        return " … ".join(line[:160] for line in state[-2:])
    if len(output) <= _SHORT_OUTPUT:
        return "" if output.startswith("[") and " omitted " in output else " ".join(output.split())
    closing = [line.strip() for line in output.splitlines()[-4:] if len(line) <= _SHORT_OUTPUT]
    verdicts = [line for line in closing if _VERDICT.search(line) or TICKET.search(line)]
    verdict = "".join((verdicts or closing)[-1:])
    if (failed := _FAILED_TESTS.findall(output)) and failed[-1].strip() not in closing:  # Some list the causes last.
        return str(failed[-1].strip())
    has_failed = _ERROR_LINE.search(verdict) and not re.search(r"\b0 (?:fail|error)", verdict)
    return (has_failed and _errors(output.splitlines())) or verdict  # A pipe can hide the exit code.


def _output(text: str) -> str:
    """The two ends of a result, without what the harness puts around it."""
    text = text if len(text) <= 20 * _EDGE else f"{text[: 10 * _EDGE]}\n{text[-10 * _EDGE :]}"
    return _HARNESS.sub("", text).strip()


def user_words(call: Call, kind: ToolKind, result: Item) -> str:
    """What the user said through a call: the answer to a question tool, or the reason for refusing any tool.

    A file or a page can be worded like a refusal, so a call that fetches one counts only if the host marks it failed.
    """
    if refusal := _REFUSED.match(result.text):
        fetches = kind in ("read", "other") or (kind == "run" and tools.starts_by_looking(tools.command_of(call)))
        given = _GIVES_WORDS.search(result.text, refusal.end(), _EDGE)
        second = _SECOND_SENTENCE.match(result.text[: 2 * _EDGE], refusal.end())
        given = given or (second if second and states_a_rule(result.text[second.end() :]) else None)
        words = result.text[given.end() :] if given and (result.failed or not fetches) else ""
    else:
        words = result.text if kind == "ask" and not (result.failed or _UNANSWERED.match(result.text)) else ""
    return _AROUND_WORDS.sub("", words).strip()


def instructs(exchange: Exchange, overrides: Mapping[str, ToolKind]) -> bool:
    """Whether a result holds the user's words or a skill, which no second call would bring back as they were."""
    kind = tools.kind_of(exchange.call, overrides)
    return bool(exchange.result and (kind == "skill" or user_words(exchange.call, kind, exchange.result)))


def job_started(call: Call, result: Item) -> str | None:
    """The id of the background command or agent that a call has left running."""
    opening = result.text[: 2 * _EDGE].partition("\nOutput:")[0]
    said = _RUNS_ON.search(opening) or (tools.kind_of(call, {}) == "other" and _HAS_STARTED.search(opening))
    arguments = tools.arguments_of(call)
    flags = [key for key, value in arguments.items() if value is True] if isinstance(arguments, dict) else []
    is_receipt = said and len(result.text.partition("\nOutput:")[0]) <= 4 * _EDGE
    if not (is_receipt or _RUNS_ON.search(" ".join([call.name, *flags]))):
        return None
    found = (said and _JOB_ID.search(opening, said.start())) or ("Chunk ID" not in opening and _JOB_ID.search(opening))
    found = found or (said and _NAMED_JOB.search(opening))
    return found[1] if found else None


def jobs_ended(running: Collection[str], report: str, call: Call | None = None) -> list[str]:
    """Those of the `running` ids that a notice, or a call and its result, show to have ended."""
    if not running:
        return []
    mention = re.compile(rf"(?<![\w-])(?:{'|'.join(map(re.escape, running))})(?![\w-])")
    asked = mention.findall(call.arguments) if call else []
    if call and _STOPS.search(call.name):
        return asked
    report = _JOB_OUTPUT.sub("", report)  # A server prints "completed" and runs on.
    # Each status belongs to the id before it. A report that names none is about the job that was asked for.
    parts = list(zip(mention.findall(report), mention.split(report)[1:], strict=True))
    parts = parts or [(job, report.rpartition("\nWall time")[2]) for job in asked[:1]]
    return [job for job, text in parts if (status := _JOB_STATUS.search(text[:_EDGE])) and status["ended"]]
