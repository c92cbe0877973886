"""The names and figures in a text, and where a source has them.

A term is letters and digits joined by `_`, `-`, `.` or slashes. It is a claim only if no ordinary word has its shape.
Claims are compared as keys, which ignore case, the kind of slash, the grouping of digits and trailing zeros.
"""

import re
from collections.abc import Iterable, Iterator

# These scripts put no space around a Latin name, so they end one.
UNSPACED = "\u0e00-\u0eff\u1100-\u11ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_LETTER = rf"[^\W_{UNSPACED}]"
# Groups are repeated inside (?>...), not with *+, which Python 3.11.2 gets wrong.
_TERM = re.compile(rf"{_LETTER}++(?>(?:(?:_*+(?:[-.]|[/\\]{{1,2}}+\.?)_*+|_++){_LETTER}++)*)")
# Short words are mostly grammar. Without spaces, two characters stand in for a word.
_WORD = re.compile(rf"([^\W\d_{UNSPACED}]{{5,}}+|[A-Za-z]++-\d++)|(?=([{UNSPACED}]{{2}}))")
_JOINT = re.compile(r"(_*+[-./]++_*+)")
_SLASHES = re.compile(r"[/\\]+")
_GROUPED = re.compile(r"(?<![\d.,_])\d{1,3}([,._\u00a0\u202f])\d{3}(?>(?:\1\d{3})*)(?!\d)")
_DECIMAL_COMMA = re.compile(r"(?<![A-Za-z\d.,])(\d++),(\d{1,2})(?!,?\d)")
_ESCAPE = re.compile(r"(?:\x1b|\\u001[bB])\[[\d;]*+m|\\[nrt]|\\u([0-9a-fA-F]{4})")
_LOOKALIKES = str.maketrans("‐‑０１２３４５６７８９", "--0123456789")

_FIGURE = re.compile(r"(\d++(?:\.\d++)?)([^\W\d_]{0,4})")
_ORDINAL = ("st", "nd", "rd", "th", "er", "e", "º", "ª")
_UNIT = re.compile(r" ?(?:%|(?:[mµn]?s|[kmgt]i?b|px|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?|days?)\b)", re.I)
_HASH = re.compile(r"(?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{7,64}")
_HUMP = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{3}")
_EXTENSION = re.compile(r"\.[^\W\d_][^\W_]{0,4}$")
# A path without an extension looks like "client/server", unless one of these marks it.
_PATH_OR_FLAG_BEFORE = re.compile(r"(?:^|[\s(\"'~./])/$|(?:^|[\s(/])\.$|(?:^|[\s(])--$")
_FOLDER_AFTER = re.compile(r"/(?![\w*])")
_WILDCARD_AFTER = re.compile(r"[_-]\*(?!\*)|\*\.\w")
_SOURCE_FOLDER = re.compile(r"(?:src|lib|pkg|cmd|packages)/")
_UNSPACED_RUN = re.compile(rf"[{UNSPACED}]++")
_TICKET_IN_PROSE = re.compile(r"(?:[a-z]++-)*([A-Z][A-Z\d]*+(?:-\d++)+)(?:-[a-z]++)*")
_ABBREVIATION = re.compile(r"(?:[^\W\d_]\.){2,}(?<![ch]\.)|(?i:e\.g|i\.e|p\.e[xj]\.?|ph\.d\.?|d\.h\.)")
# A model knows these without a source, and only their spelling makes them look like code.
_HOUSEHOLD_NAMES = frozenset(
    {"github", "gitlab", "graphql", "ios", "javascript", "macos", "mongodb", "mysql", "node.js", "oauth", "openai"}
    | {"postgresql", "powershell", "pypi", "sqlite", "typescript", "websocket"}
    | {"base64", "iso-8601", "sha-1", "sha-256", "utf-8", "utf-16"}
)
# Up to here a model can count steps or files itself.
_LARGEST_OWN_COUNT = 20
_SHORTEST_HASH = 7
# Keeps the search linear. A longer claim is still found where it is a whole term.
_MOST_PARTS = 24


def plain(text: str) -> str:
    """Removes Markdown's escapes, and writes 1,200 as 1200 and 2,5 as 2.5. 1.200 may be a decimal, and stays."""
    text = (text if text.isascii() else text.translate(_LOOKALIKES)).replace("\\_", "_")
    text = _GROUPED.sub(lambda found: found[0] if found[1] == "." else found[0].replace(found[1], ""), text)
    return _DECIMAL_COMMA.sub(r"\1.\2", text)


def claims_in(text: str, *, code: bool) -> Iterator[str]:
    """Yields the claims of a text as they are written. In `code` every term is one."""
    text = text if code else plain(text)
    if code and _EXTENSION.search(text):
        yield from _UNSPACED_RUN.findall(text)
    for found in _TERM.finditer(text):
        term, start, end = found[0], found.start(), found.end()
        before, after = text[max(0, start - 3) : start], text[end : end + 16]
        if not code and term.isalpha() and term.islower() and before.endswith(" ") and after.startswith(" "):
            continue  # A word in the middle of a sentence, as most terms are.
        if _WILDCARD_AFTER.match(after):  # Of tests/test_*.py, only the folder is a name.
            yield from filter(None, [term.rpartition("/")[0]])
        elif code:
            yield from _exact(term, after)
        elif _PATH_OR_FLAG_BEFORE.search(before) or _FOLDER_AFTER.match(after) or _SOURCE_FOLDER.match(term):
            yield term
        elif not _ABBREVIATION.fullmatch(term + "." * after.startswith(".")):
            yield from _in_prose(term, before, after)


def _exact(term: str, after: str) -> Iterator[str]:
    """Yields a term, or the parts of `Class.method`, which whoever describes it puts together."""
    is_member = "." in term and not _SLASHES.search(term) and not term.rpartition(".")[2][0].isdigit()
    if is_member and not term[0].isdigit() and (after.startswith("(") or not _EXTENSION.search(term)):
        yield from (part.strip("_") for part in term.split("."))
    else:
        yield term


def _in_prose(term: str, before: str, after: str) -> Iterator[str]:
    term = term.strip("._")
    if term.lower() in _HOUSEHOLD_NAMES:
        return
    if len(segments := _SLASHES.split(term)) > 1:
        if _EXTENSION.search(term) and not all(map(_EXTENSION.search, segments)):
            yield term
        else:  # and/or, a.py/b.py, 3/4
            yield from (claim for each in segments for claim in _in_prose(each, "", ""))
    elif figure := _FIGURE.fullmatch(term):
        is_measure = figure[2] not in ("", *_ORDINAL) or _UNIT.match(after) or before.endswith(("#", "=", "$"))
        if is_measure or "." in term or len(figure[1]) > 2 or int(figure[1]) > _LARGEST_OWN_COUNT:
            yield term
    elif "-" in term:
        yield from _hyphenated(term, after)
    elif "." in term:
        yield from _exact(term, after)
    elif not term.isalpha() or _HUMP.search(term) or after.startswith("()"):
        yield term


def _hyphenated(term: str, after: str) -> Iterator[str]:
    parts = term.split("-")
    if ticket := _TICKET_IN_PROSE.fullmatch(term):  # INC-42-related
        yield ticket[1]
    elif _EXTENSION.search(term):
        yield term
    elif not any(part[0].isdigit() for part in parts[1:]) or (len(parts) == 2 and _FIGURE.fullmatch(parts[0])):
        # read-only, 3-step, 10-20
        yield from (claim for part in parts for claim in _in_prose(part, "", after))
    else:
        yield term


def key_of(claim: str) -> str:
    key = _SLASHES.sub("/", claim.lower()) if "/" in claim or "\\" in claim else claim.lower()
    if key[:1] == "v" and "." in key and key[1].isdigit():
        key = key[1:]
    if key[:1].isdigit():
        if _GROUPED.fullmatch(key) and key[0] != "0":
            return re.sub(r"\D", "", key)
        if not _HASH.fullmatch(key) and (figure := _FIGURE.fullmatch(key)):
            return figure[1].rstrip("0").rstrip(".") if "." in figure[1] else figure[1]
    return key


def is_figure(claim: str) -> bool:
    """Whether a claim is a number, with or without a unit, and not a name."""
    return bool(_FIGURE.fullmatch(claim)) and not _HASH.fullmatch(claim)


def words_in(text: str) -> set[str]:
    return {spaced or pair for spaced, pair in _WORD.findall(text.lower())}


class Finder:
    """Looks for a fixed set of keys, in time linear in the text."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = frozenset(keys)
        self._openings = {_JOINT.split(key, maxsplit=1)[0] for key in self._keys if _JOINT.search(key)}
        self._hashes = {key[:_SHORTEST_HASH] for key in self._keys if _HASH.fullmatch(key)}
        self._unspaced = [key for key in self._keys if _UNSPACED_RUN.match(key)]
        self._seen: dict[str, frozenset[str]] = {}

    def keys_in(self, text: str) -> set[str]:
        """Finds the keys in a text: as it is, and without JSON escapes, colour codes and digit grouping."""
        readings = {
            text,
            text.replace("\\_", "_"),
            plain(_ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)),
        }
        found = {key for key in self._unspaced if any(key in reading for reading in readings)}
        for term in {term for reading in readings for term in _TERM.findall(reading)}:
            if (keys := self._seen.get(term)) is None:
                keys = self._seen[term] = self._keys.intersection(self._forms(term))
            found |= keys
        return found

    def _forms(self, term: str) -> Iterator[str]:
        """The term, and each honest shortening of it: a run of its parts, or the start of a hash."""
        yield key_of(term)
        if _GROUPED.fullmatch(term):
            yield term.rstrip("0").rstrip(".")  # 7.900 may be 7.9 as well as 7900.
        parts = _JOINT.split(_SLASHES.sub("/", term.lower()))
        for first in range(0, len(parts), 2):
            part = parts[first]
            yield key_of(part)
            if part[:_SHORTEST_HASH] in self._hashes:
                yield from (part[:length] for length in range(_SHORTEST_HASH, min(len(part), 64)))
            if part not in self._openings and not part.lstrip("v")[:1].isdigit():
                continue
            # user-service.ts is another file than service.ts.
            mid_name = first > 0 and parts[first - 1] == "-" and part.isalpha()
            for last in range(first + 2, min(len(parts), first + 2 * _MOST_PARTS), 2):
                if mid_name and parts[last - 1] != "-":
                    break
                yield key_of("".join(parts[first : last + 1]))
