"""Decides, by its shape, whether a model's answer is a summary at all."""

import re
from collections.abc import Callable

from msgspec import Struct

from sidecar.compaction.claims import UNSPACED, words_in
from sidecar.compaction.sections import heading_of
from sidecar.compaction.selection import sentences
from sidecar.compaction.summary import SummaryInput
from sidecar_protocol.context import CompleteResult

_THOUGHT = re.compile(r"(?<!`)<(think|thinking)>.*?(?:(?P<end></\1>)|\Z)", re.DOTALL | re.IGNORECASE)
# Some chat templates put the opening tag in the prompt.
_THOUGHT_END = re.compile(r"^</think>$", re.MULTILINE)
_OUR_WRAPPER = re.compile(r"<summary[^<>]*+>(.*)</summary>", re.DOTALL)
_TOOL_MARKUP = re.compile(
    r"""
      <[|｜\w:▁]{0,24}?(?:tool[_▁-]?(?:call|use|code)|function|invoke|python_tag|channel\|)
    | \[(?:tool[_ ]?calls?\]|calls\ \S+\])
    | ```tool
    | (?:```\w*+\s*+)?\[?\s*+\{\s*+"(?:name|tool\w*|function\w*|arguments|type|id|action|command)"\s*+:
    | (?:assistant\ )?(?:to=)?functions\.\w
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What a model says before it calls a tool is a sentence or so.
_LONGEST_LEAD_IN = 200
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]++`")
_MOST_REPEATS = 20
# A refusal, an error or a remark is a line or two. A longer text goes on to say something.
_LONGEST_REMARK = 60
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]++")
_SHORT_HISTORY_TOKENS = 1000
_QUOTATION = re.compile(r'(?<=.)(?:"[^"]*+"|“[^”]*+”)|`[^`]*+`')
_FIRST_OR_SECOND_PERSON = re.compile(r"\b(?:I(?![/.])|(?i:me|my|your?|please|let['’]s|we['’]ll))\b")
_THIRD_PERSON = re.compile(r"(?:^|\bthe |[.:] )(?:user|agent)\b", re.IGNORECASE)
# A past tense, but no participle as in "is restricted"; or a statement about something with a digit in its name.
_STATEMENT = re.compile(
    r"(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bthe )\b(?:\w{2,}[^\We]ed|was|were|ha[sd]|went|came|found"
    r"|been|began|did|gave|got|kept|left|made|ran|read|said|saw|took|wrote)\b|\bis [a-z_-]++\d|\d is\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(r"(?:not|n['’]t|\bno|\bunable|error|again|declined|refused|blocked)\b", re.IGNORECASE)
_ERROR_BODY = re.compile(r'\{\s*+"(?:error"|type"\s*+:\s*+"error")|<!doctype html|<html', re.IGNORECASE)


class Rejection(Struct, frozen=True):
    """Why an answer is no summary. `reason` is logged and holds none of its words; `advice` is for the model."""

    reason: str
    advice: str


EMPTY = Rejection("the answer was empty", "It was empty.")
CUT_OFF = Rejection("the answer was cut off", "It was cut off: write half as much.")
TOO_LONG = Rejection("the answer was too long", "It was too long: write half as much.")
NOT_FINISHED = Rejection("the answer ended in a tool call, a refusal or a filter", "Write prose, and call no tool.")
TOOL_CALL = Rejection("the answer was a tool call", NOT_FINISHED.advice)
REMARK = Rejection(
    "the answer was a remark or a refusal", "Only a record of the conversation is needed, under the headings asked for."
)
REPETITION = Rejection("the answer repeated itself", "It repeated itself: say each thing once.")
ERROR_TEXT = Rejection("the answer was an error message", "It was not a summary.")


def prose_of(answer: CompleteResult, summary_input: SummaryInput, count: Callable[[str], int]) -> str | Rejection:
    if answer.stop_reason != "stop":
        return CUT_OFF if answer.stop_reason == "length" else NOT_FINISHED
    text = without_thoughts(answer.text)
    if inner := _OUR_WRAPPER.fullmatch(text):
        text = inner[1].strip()
    if not any(map(str.isalpha, text)):
        return EMPTY
    if _ERROR_BODY.match(text):
        return ERROR_TEXT
    if _is_tool_call(text):
        return TOOL_CALL
    if count(text) > summary_input.max_tokens:
        return TOO_LONG
    said = [each for each in sentences(text) if any(map(str.isalpha, each))]
    distinct = list(dict.fromkeys(said))
    if len(said) - len(distinct) > max(_MOST_REPEATS, len(distinct)):
        return REPETITION
    prose = " ".join(distinct)
    is_brief = not _has_sections(distinct) and len(_WORD.findall(prose)) <= _LONGEST_REMARK
    return REMARK if is_brief and not _is_report(prose, summary_input) else text


def without_thoughts(text: str) -> str:
    """Removes thinking tags and their text. An unclosed tag counts only at the start: elsewhere it is quoted."""
    text = _THOUGHT.sub(lambda found: "" if found["end"] or not found.start() else found[0], text.strip())
    return _THOUGHT_END.split(text, maxsplit=1)[-1].strip()


def _has_sections(said: list[str]) -> bool:
    """Whether there are two headings, something under them, and no word to the reader as in "Sorry: I cannot"."""
    headings = set(filter(None, map(heading_of, said)))
    has_text = any(each.strip("#*:： ") != heading_of(each) for each in said)
    return len(headings) > 1 and has_text and (len(headings) > 2 or not _FIRST_OR_SECOND_PERSON.search(" ".join(said)))


def _is_tool_call(text: str) -> bool:
    opening = _INLINE_CODE.sub("", text[: 2 * _LONGEST_LEAD_IN])
    found = _TOOL_MARKUP.search(opening)
    if not found or found.start() > _LONGEST_LEAD_IN:
        return False
    # After some prose, JSON is more likely a quotation, and a tag with more prose after it a mention.
    return found.start() == 0 or (found[0].startswith("<") and text.endswith((">", "}")))


def _is_report(text: str, summary_input: SummaryInput) -> bool:
    """Whether a line or two tell of the conversation: in its own words or, in English, by their grammar.

    It takes such a sign to pass, so a refusal fails however it is worded. A long history has nearly every word, so
    there only the user's count.
    """
    entries = summary_input.entries
    is_short = sum(entry.tokens for entry in entries) <= _SHORT_HISTORY_TOKENS
    sources = [each.text for each in summary_input.covered]
    sources += (item.words for entry in entries for item in entry.items if is_short or item.kind == "user")
    words = words_in(text)
    shared = words & words_in("\n".join(source for source in sources if source.strip() != text))
    is_grounded = len(shared) >= max(2, len(words) / 3)
    unquoted = _QUOTATION.sub("", text)
    is_narrative = bool(_STATEMENT.search(unquoted)) and not _DENIAL.search(unquoted)
    if _FIRST_OR_SECOND_PERSON.search(unquoted):
        return is_short and is_grounded and is_narrative
    if sum(len(_WORD.findall(each.text)) for each in summary_input.covered) > 2 * _LONGEST_REMARK:
        return is_grounded  # It would replace real summaries, so grammar is not enough.
    return is_grounded or (len(text.split()) > 3 and (is_narrative or bool(_THIRD_PERSON.search(unquoted))))
