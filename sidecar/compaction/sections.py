"""Tells a summary's history from its current part: the goal, state and next step, which a later summary overtakes."""

import re

from sidecar.compaction.selection import sentences, split_line

TAG = "current"

# Models translate headings, and leave tags alone.
_TAGGED = re.compile(rf"(?<!`)<{TAG}>.*?(?:</{TAG}>|\Z)", re.DOTALL | re.IGNORECASE)
_HEADING = re.compile(
    r"(?P<depth>#{1,6}+)[\W\d]*+(?P<title>.*)|(?:\d\d?[.)] )?(?P<bullet>[-*] )?\**+(?P<label>[^\W\d][^:：*`]{1,40}+)"
    r"(?:[:：]\**+(?:(?<=：)|(?![!-~]))|\*\*:?\s*+$|\*\*:)"
)
_STATE = re.compile(r"(?:current (?:state|status|work)|(?:optional )?next steps?|open questions?)\b", re.IGNORECASE)
_GOAL = re.compile(r"goals?\W*$", re.IGNORECASE)
_OTHER = re.compile(r"goal|constraint|decision|finding|work|overturned", re.IGNORECASE)  # As the prompt names them.
_LONGEST_NOTE = 2  # Sentences. So few are taken for history.


def heading_of(text: str) -> str | None:
    """Returns the Markdown heading, bold title or `Label:` that a text opens with, in any language."""
    found = _HEADING.match(text)
    return found and (found["title"] or found["label"])


def history_of(text: str) -> str:
    """Removes the tagged part, and the sections that English headings name as current."""
    lines = []
    skipping: int | None = None  # The rank of the heading whose section is being removed.
    for line in _TAGGED.sub("", text).split("\n"):
        kept = []
        for sentence in [line] if line.startswith("#") else split_line(line):
            if found := _HEADING.match(sentence):
                rank, title = len(found["depth"] or "") or 7 + bool(found["bullet"]), heading_of(sentence) or ""
                if skipping is None or rank <= skipping:
                    skipping = rank if _STATE.match(title) or _GOAL.match(title) else None
            if skipping is None:
                kept.append(sentence)
        if kept or (skipping is None and not line):
            lines.append("".join(kept).rstrip())
    return "\n".join(lines).strip()


def is_divided(text: str) -> bool:
    """Whether `history_of` can be trusted with this text. If not, the next summary has to replace it."""
    parts = sentences(text)
    headings = list(filter(None, map(heading_of, parts)))
    states = {found[0].lower() for found in map(_STATE.match, headings) if found}
    # Where one of the two is missing, it may stand under a heading of the model's own.
    has_both = all(any(word in each for each in states) for word in ("current", "next"))
    has_own = any(not (_STATE.match(each) or _OTHER.match(each)) for each in headings)
    if _TAGGED.search(text) or has_both or (states and not has_own):
        return bool(history_of(text))
    return len(parts) <= _LONGEST_NOTE and not headings
