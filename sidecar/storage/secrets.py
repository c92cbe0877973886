"""Keeps a redacted text out when a host sends it again. Only a keyed hash of the text is stored."""

import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from secrets import token_hex

from msgspec import Raw

from sidecar.errors import Refusal
from sidecar.history.events import Created, Forked, Redacted
from sidecar.history.items import REDACTED
from sidecar.history.state import Secret
from sidecar.storage.folder import SessionFolder
from sidecar.storage.lines import Line
from sidecar.storage.occurrences import unescaped
from sidecar.storage.reader import LogReader
from sidecar.storage.scrubbing import Scrubber

SHORTEST = 4
"""A shorter text is part of too much else to be kept out for good."""
_BASE64 = re.compile(r"[A-Za-z0-9+/=_-]{40,}")
_ENCODED_FILE = 1000  # A longer run of base64 is an image or the like, and too costly to hash at every offset.
_MOST_REMEMBERED = 50_000


def secret_of(text: str) -> Secret | None:
    if len(text) < SHORTEST or text in REDACTED:
        return None
    key, word = token_hex(16), max(re.finditer(r"\w+|^", text), key=lambda found: len(found[0]))
    return Secret(key, _digest(key, text), len(text), word.start(), len(word[0]))


def stored_secrets(folder: SessionFolder) -> tuple[Secret, ...]:
    """A session that is missing or unreadable has none."""
    with suppress(OSError, Refusal), LogReader(folder.log) as log:
        return secrets_in(log)
    return ()


def secrets_in(log: LogReader) -> tuple[Secret, ...]:
    """Reads a session's secrets without its lock and without replaying it."""
    found: list[Secret] = []
    for line in log.scan():
        for event in line.change().events if isinstance(line, Line) and b'"digest"' in line.data else ():
            match event:
                case Redacted(secret=Secret() as secret):
                    found.append(secret)
                case Created() | Forked():
                    found += event.secrets
    return tuple(dict.fromkeys(found))


class SecretFilter:
    """Serves one loaded session. A secret that it has found once stays in memory, and is then searched for plainly."""

    def __init__(self, secrets: tuple[Secret, ...]) -> None:
        self._secrets = secrets
        self._texts: dict[Secret, str] = {}
        self._results: dict[int, Raw | None] = {}

    def message(self, raw: Raw) -> Raw:
        """Scrubs JSON in a provider's format as the redaction did. A whole array repeats it on every step."""
        if not self._secrets:
            return raw
        spelling = hash(bytes(raw))
        if spelling not in self._results:
            if len(self._results) > _MOST_REMEMBERED:
                self._results.clear()
            scrubbed = raw
            for secret in self._secrets:
                if text := self._text_of(secret, bytes(scrubbed).decode()):
                    scrubbed = Scrubber(text).message(scrubbed)
            self._results[spelling] = None if scrubbed == raw else scrubbed
        return self._results[spelling] or raw

    def free(self, data: bytes) -> bytes:
        """Scrubs JSON of no fixed shape."""
        for secret in self._secrets:
            if text := self._text_of(secret, data.decode()):
                data = Scrubber(text).free(data)
        return data

    def text(self, string: str) -> str:
        for secret in self._secrets:
            if text := self._text_of(secret, string):
                string = Scrubber(text).text(string)
        return string

    def _text_of(self, secret: Secret, string: str) -> str | None:
        if secret not in self._texts:
            string = _BASE64.sub(lambda run: " " if len(run[0]) > _ENCODED_FILE + secret.length else run[0], string)
            candidates = (each for level in unescaped(string) for each in _candidates(secret, level))
            if found := next((each for each in candidates if _digest(secret.key, each) == secret.digest), None):
                self._texts[secret] = found
        return self._texts.get(secret)


def _candidates(secret: Secret, string: str) -> Iterator[str]:
    """The stretches that have a word as long as the secret's longest, at the same place."""
    for run in re.finditer(rf"\w{{{secret.word_length},}}" if secret.word_length else r"\W+", string):
        first, last = run.start() - secret.word_start, run.end() - secret.word_length - secret.word_start
        yield from (string[start : start + secret.length] for start in range(max(first, 0), last + 1))


def _digest(key: str, text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), key=key.encode(), digest_size=16).hexdigest()
