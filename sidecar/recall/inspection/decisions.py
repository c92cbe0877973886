"""Finds the sentences in which an agent states a choice, a recommendation, a cause or a fix.

Most of what an agent says is about its progress, in the same words ("because", "instead"). So a sentence counts only
if it has the whole shape of a decision, and many are missed.
"""

import re
from collections.abc import Iterator

from sidecar.compaction.selection import sentences

_MOST = 3  # Of one message.
_SHORTEST, _LONGEST = 24, 600  # Characters. Towards the first, a Chinese one counts as three.

_NOT_PROSE = re.compile(r"^[ \t]*```.*?(?:^[ \t]*```|\Z)|^[ \t]*[#>|][^\n]*", re.DOTALL | re.MULTILINE)
_LIST_MARK = re.compile(r"\A[-*+•] +")
_QUOTED = re.compile(r'`[^`]*`|"[^"]*"|“[^”]*”')
_WIDE = re.compile(r"[\u3040-\u9fff]")

_WE = r"\b(?:I|we)(?:['’](?:ll|m|re|ve)|[ ](?:will|am|are|have))?(?:[ ](?:also|just|now|therefore|deliberately))?"
# Verbs that settle how the work is built. Those that only move it along, such as run, read and add, are not here.
_SETTLES = (
    r"(?:us(?:e|ed|ing)|reus(?:e|ed|ing)|keep(?:ing)?|kept|leav(?:e|ing)|left|switch(?:ed|ing)?|stick(?:ing)?"
    r"|replac(?:e|ed|ing)|drop(?:ped|ping)?|remov(?:e|ed|ing)|mov(?:e|ed|ing)|stor(?:e|ed|ing)|treat(?:ed|ing)?"
    r"|mak(?:e|ing)|made|put(?:ting)?|split(?:ting)?|pick(?:ed|ing)?|revert(?:ed|ing)?|chang(?:e|ed|ing))"
)
_DECIDES = re.compile(
    rf"""
      {_WE}[ ](?:decided|chose|chosen|opted|settled[ ]on|agreed|(?:went|go|going)[ ]with)\b
    | \blet['’]s[ ](?:go|stick)[ ]with\b
    | \bI(?:['’]d|[ ]would)?[ ](?:recommend|go[ ]with)\b
    | \A\W*(?:decision|recommendation)\W*:\W*\w
    | (?:{_WE}|\blet['’]s)[ ]{_SETTLES}\b
      [^:;]*\b(?:instead[ ]of|rather[ ]than|because|since)[ ]\S
    | \broot[ ]cause(?:[ ](?:is|was)\b|\W*:)\W*\w
    | \bthe[ ](?:(?:real|actual)[ ])?(?:cause|problem|issue|bug)[ ](?:is|was)[ ](?:that|we|it|they)\b
    | \bthe[ ](?:\w+[ ])?(?:fix|solution)[ ](?:is|was|would[ ]be)(?:[ ]to|(?:[ ]\w+)?:)[ ]\S
    | [决決]定(?:[采採使改]?用|保留|不)|根本原因(?:是|[：:]).|(?:改用|[采採]用).*(?:而不是|而非|因[为為])
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A question, an offer or a guess settles nothing, and neither does a remark on what comes next.
_UNSETTLED = re.compile(
    r"[?？]\W*\Z|\A\W*(?:if|unless|once|when)\b|\b(?:maybe|perhaps|might|probably|whether|let me|make sure|making sure"
    r"|(?:next|this) step|mov(?:e|ing) on|keep (?:going|moving))\b",
    re.IGNORECASE,
)


def decisions_in(text: str) -> list[str]:
    """Lists the first few, each as it is written."""
    return [sentence for sentence in _prose(text) if _is_decision(sentence)][:_MOST]


def _prose(text: str) -> Iterator[str]:
    """Yields the sentences outside code blocks, headings, tables and quotations."""
    return (_LIST_MARK.sub("", sentence) for sentence in sentences(_NOT_PROSE.sub("", text)))


def _is_decision(sentence: str) -> bool:
    if len(sentence) > _LONGEST or len(sentence) + 2 * len(_WIDE.findall(sentence)) < _SHORTEST:
        return False
    own = _QUOTED.sub("x", sentence)
    return bool(_DECIDES.search(own)) and not _UNSETTLED.search(own)
