"""What a segment says about its items before it shows them."""

from collections import Counter

from sidecar.history.items import Call, Entry
from sidecar.history.tools import failure_of, paths_of
from sidecar.recall.keywords import Keywords
from sidecar.recall.markdown import inline

_SHOWN = 30
_SHOWN_ERRORS = 10


class Statistics:
    """Gathered in one pass, since the items may be streaming from the log."""

    def __init__(self) -> None:
        self.keywords = Keywords()
        self.turns: set[int] = set()
        self._kinds: Counter[str] = Counter()
        self._tools: Counter[str] = Counter()
        self._paths: Counter[str] = Counter()
        self._errors: list[tuple[int, str]] = []
        self._last_words = ""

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
