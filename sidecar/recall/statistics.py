"""What a segment says about its items before it shows them: counts, errors, and keywords in any script."""

import re
from collections import Counter

from sidecar.history.injected import user_words
from sidecar.history.items import Call, Entry
from sidecar.history.names import names_in
from sidecar.history.outcomes import failure_of
from sidecar.history.tools import paths_of
from sidecar.pruning.excerpts import clip
from sidecar.recall.markdown import inline

_KEPT = 12
# A segment is written while a step waits, so only a sample is read.
_SAMPLE_CHARS = {"user": 3000, "assistant": 1500}
_CHARS_PER_TEXT = 300
# Everything but blanks, digits and punctuation: `\w` would break Hindi and Thai words at their vowel signs.
_LETTER = r"[^\s\x00-\x40\x5b-\x60\x7b-\xbf\u2000-\u2bff\u3000-\u303f\ud800-\udfff\ufe00-\uff20]"
_WORD = re.compile(rf"{_LETTER}{{2,24}}")
# No blank, colon, bar, backtick or angle bracket, so a keyword is harmless in a table, a comment or a last line.
_HARMLESS = re.compile(rf"(?:{_LETTER}|[0-9_./-]){{2,60}}")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """about after again also been before being both could does done each first from have here into just know let
        like look make more need next only other over please same should some still such sure than that their them then
        there these they this those through using very want well were what when where which while will with would your
        """,
    )
)
_TOPIC_CHARS = 80
_SHOWN = 30
_SHOWN_ERRORS = 10


class Keywords:
    """Ranks the user's words, the names that either side used, and the files that tools touched."""

    def __init__(self) -> None:
        self._names: Counter[str] = Counter()
        self._words: Counter[str] = Counter()
        self._room = dict(_SAMPLE_CHARS)

    def add_text(self, text: str, speaker: str) -> None:
        sample = text[: min(_CHARS_PER_TEXT, self._room[speaker])]
        if not sample:
            return
        self._room[speaker] -= len(sample)
        weight = 3 if speaker == "user" else 1
        for name in names_in(sample):
            self._names[name] += weight
            sample = sample.replace(name, " ")
        for word in _WORD.findall(sample.lower()):
            if (len(word) > 3 or max(word) >= "\u0900") and word not in _COMMON:
                self._words[word] += weight

    def add_path(self, path: str) -> None:
        self._names[path.replace("\\", "/").rstrip("/").rpartition("/")[2]] += 1

    def best(self) -> tuple[str, ...]:
        """The keywords to show: half names and half words, unless one kind runs out."""
        names = [name for name, _ in self._names.most_common(4 * _KEPT) if _HARMLESS.fullmatch(name)]
        words = [word for word, _ in self._words.most_common(_KEPT)]
        return tuple(dict.fromkeys([*names[: max(_KEPT // 2, _KEPT - len(words))], *words]))[:_KEPT]


class Statistics:
    """Counts roles, tools, paths and errors in one pass, since the items may be streaming from the log."""

    def __init__(self) -> None:
        self.keywords = Keywords()
        self.turns: set[int] = set()
        self._kinds: Counter[str] = Counter()
        self._tools: Counter[str] = Counter()
        self._paths: Counter[str] = Counter()
        self._errors: list[tuple[int, str]] = []
        self._last_words = ""
        self._first_words: dict[str, str] = {}

    @property
    def topic(self) -> str:
        """The start of the first prompt or, without one, of the agent's first words."""
        return self._first_words.get("user") or self._first_words.get("assistant", "")

    def add(self, entry: Entry) -> None:
        self.turns.add(entry.turn)
        for item in entry.items:
            self._kinds[item.kind] += 1
            for call in item.calls:
                self._add_call(call)
            if item.call_id is not None and (failure := failure_of(item)) is not None:
                self._errors.append((entry.id, failure))
            if item.kind in ("user", "assistant") and item.text and not entry.synthetic:
                self.keywords.add_text(item.text, item.kind)
                if not self._first_words.get(item.kind):
                    words = user_words(entry) if item.kind == "user" else item.text
                    self._first_words[item.kind] = clip(words, _TOPIC_CHARS)
                self._last_words = item.text if item.kind == "assistant" else self._last_words

    def markdown(self) -> str:
        lines = [
            f"- Roles: {', '.join(f'{kind} {count}' for kind, count in self._kinds.items()) or 'none'}",
            f"- Tools: {_most_common(self._tools)}",
            f"- Paths: {_most_common(self._paths)}",
            f"- Tool errors: {len(self._errors)}",
            *(f"  - item {item_id}: {inline(line)}" for item_id, line in self._errors[-_SHOWN_ERRORS:]),
            f"- Last assistant words: {inline(self._last_words, 500) if self._last_words else 'none'}",
        ]
        return "\n".join(lines)

    def _add_call(self, call: Call) -> None:
        self._tools[call.name] += 1
        for path in paths_of(call):
            self._paths[path] += 1
            self.keywords.add_path(path)


def _most_common(counts: Counter[str]) -> str:
    shown = [f"{inline(name)} ×{count}" for name, count in counts.most_common(_SHOWN)]
    if len(counts) > _SHOWN:
        shown.append(f"and {len(counts) - _SHOWN} more")
    return ", ".join(shown) or "none"
