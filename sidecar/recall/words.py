"""Prepares text for search. The index and the queries go through the same functions, so that they agree."""

import re
import sqlite3
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import closing
from itertools import chain, pairwise

TOKENIZER = "porter unicode61 remove_diacritics 2"
# Thai, Lao, kana, Han and Hangul, which put no space between words, or none before a word's endings.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
_WORD = re.compile(r"[^\W_]+")
_MOST_TERMS = 32
# These are rare in code and logs, so BM25 would take them for telling words.
_STOP_WORDS = (
    "a about an and are as at be by did do does for from had has have how i in is it of on or our s that the this to "
    "was we were what when where which who why with you"
)
_IS_STOP_WORD = frozenset(_STOP_WORDS.split()).__contains__


def plain(text: str) -> str:
    """Puts a text in one Unicode form, with one space or line end between words. NUL would end it for SQLite."""
    lines = unicodedata.normalize("NFC", text).replace("\0", " ").split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def folded(text: str) -> str:
    """Puts a plain text in the form in which substrings are compared."""
    return text.casefold().replace("\n", " ")


def unfolded(text: str, place: int) -> int:
    """Finds a place of the folded text in the text itself. Folding ß to ss, say, moves it."""
    if len(text.casefold()) == len(text):
        return place
    return bisect_left(range(len(text)), place, key=lambda n: len(text[:n].casefold()))


def split_words(text: str) -> str:
    """Puts spaces where SQLite's tokenizer would see no boundary: in camelCase, and between unspaced characters."""
    text = _HUMP.sub(lambda hump: f" {hump[0]}", text)
    return (text if text.isascii() else _UNSPACED_RUN.sub(lambda run: f" {' '.join(run[0])} ", text)).casefold()


def terms_of(query: str) -> list[str]:
    """Lists what a query is ranked by. A term of several words matches only where they stand in a row.

    An identifier or a path counts whole and by its parts, and an unspaced script by pairs of characters.
    """
    terms: list[str] = []
    for piece in _UNSPACED_RUN.sub(r" \1 ", query).split():
        parts = _WORD.findall(split_words(piece))
        is_unspaced = len(parts) > 1 and _UNSPACED_RUN.match(piece)
        terms += map(" ".join, pairwise(parts)) if is_unspaced else [" ".join(parts), *parts]
    terms = [term for term in dict.fromkeys(terms) if term]
    return ([term for term in terms if not _IS_STOP_WORD(term)] or terms)[:_MOST_TERMS]


def stemmed(texts: Iterable[str]) -> list[str]:
    """Gives each text as the stems that FTS5 would index, each between its own two spaces.

    So a stemmed term is a substring of a stemmed text just where FTS5 would match it.
    """
    words = [_WORD.findall(split_words(text)) for text in texts]
    distinct = list(set(chain.from_iterable(words)))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='{TOKENIZER}')")
        database.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
        database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(distinct))
        # The stemmer may cut a word inside a character, so a stem need not be UTF-8.
        rows = database.execute("SELECT doc, CAST(term AS BLOB) FROM stems ORDER BY offset")
        stems = dict.fromkeys(distinct, "")
        for number, stem in rows:
            stems[distinct[number]] += f" {stem.decode(errors='replace')} "
    return ["".join(map(stems.__getitem__, each)) for each in words]
