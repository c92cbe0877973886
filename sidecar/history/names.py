"""Names that an agent cannot guess once it no longer sees them: identifiers, file names and ticket ids."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from string import ascii_letters, digits

_LONGEST = 80
_KEPT = (ascii_letters + digits + "_.-").encode()
# Translating and splitting bytes is ten times quicker than a regular expression over the whole text.
_SEPARATE = bytes(byte if byte in _KEPT else ord(" ") for byte in range(256))

_EXTENSIONS = (
    "c|cc|cfg|conf|cpp|cs|css|csv|dart|env|ex|exs|go|gradle|h|hpp|hs|html|ini|ipynb|java|js|json|jsonl|jsx|kt|lock|lua|"
    "md|mjs|mod|php|proto|py|pyi|rb|rs|rst|scala|scss|sh|sql|svelte|swift|tf|toml|ts|tsx|txt|vim|vue|xml|yaml|yml|zig"
)
_FILE = re.compile(rf"[\w.-]*\w\w\.(?:{_EXTENSIONS})")
TICKET = re.compile(
    r"\b[A-Z][A-Z0-9]{1,15}(?:-[A-Z0-9]{1,12}){0,2}-[A-Z]{0,6}\d[A-Z0-9]{0,11}\b|(?<![\w-])[a-z]{2,10}-\d{4,8}\b",
    re.ASCII,
)
"""The id of a ticket or a piece of evidence: INC-42, CVE-2024-3094, EVID-7F3A, run-20417."""
_WORD = re.compile(r"\b[A-Za-z_]\w{4,}")
_COMPOUND = re.compile(r"[a-z][A-Z]|[A-Za-z0-9]_[A-Za-z0-9]")
_RANDOM = re.compile(r"(?:\d+[A-Za-z]+){4}")  # Base64 and generated ids, which nobody types again.


def names_in(text: str) -> list[str]:
    """Lists a text's names in order, with repeats."""
    return list(_names(_tokens(text)))


def distinct_names(text: str) -> dict[str, None]:
    """Returns a text's names as an ordered set."""
    return dict.fromkeys(_names(dict.fromkeys(_tokens(text))))


def _tokens(text: str) -> list[bytes]:
    return text.encode().translate(_SEPARATE).split()


def _names(tokens: Iterable[bytes]) -> Iterator[str]:
    candidates = [
        token
        for token in tokens
        if 3 < len(token) <= 2 * _LONGEST and not (token.islower() if token.isalpha() else token.isdigit())
    ]
    return chain.from_iterable(map(_names_in_token, candidates))


@lru_cache(maxsize=32_768)
def _names_in_token(token: bytes) -> tuple[str, ...]:
    word = token.decode().strip(".-")
    if TICKET.fullmatch(word) or ("." in word and _FILE.fullmatch(word)):
        return (word,)
    return tuple(
        name
        for name in _WORD.findall(word)
        if len(name) <= _LONGEST and _COMPOUND.search(name) and not _RANDOM.search(name)
    )
