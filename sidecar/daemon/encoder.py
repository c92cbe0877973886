"""tiktoken's encoder, built from the vocabulary's file."""

import base64
import io
from collections.abc import Sequence

from sidecar.tokens.counter import Counter

# How o200k_base splits text before merging. A test holds this equal to tiktoken's, which comes only with its loader.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
WITHOUT_LOOKAHEAD = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_SUFFIX}|{_LEAD}{_UPPER}+{_LOWER}*{_SUFFIX}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+"
)
# As one group these take one call of the quick regex engine instead of five, and counting takes a fifth less time.
SPLIT_PATTERN = rf"(?:{WITHOUT_LOOKAHEAD})|\s+(?!\S)|\s+"
_SEPARATOR = "\ufdd0"  # A noncharacter. As a special token, it ends a text as the text's own end would.


def counter_for(vocabulary: bytes) -> Counter:
    import tiktoken  # Late, so that the loading thread pays for the import.

    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, io.BytesIO(vocabulary))}
    separator = len(ranks)
    encoding = tiktoken.Encoding(
        "o200k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={_SEPARATOR: separator}
    )
    ranks.clear()  # The encoder has its own copy, and the Encoding would keep this one alive.

    def measure_many(texts: Sequence[str]) -> dict[str, int]:
        """In one call. After each of many, the thread would have to wait for the interpreter lock."""
        texts = [text for text in texts if _SEPARATOR not in text]
        tokens, start, counts = encoding.encode(_SEPARATOR.join([*texts, ""]), allowed_special="all"), 0, {}
        for text in texts:
            counts[text] = tokens.index(separator, start) - start
            start += counts[text] + 1
        return counts

    return Counter.exact(encoding.encode_ordinary, measure_many)
