"""tiktoken's encoder, built from the vocabulary's file."""

import base64
import io
import sys
from collections.abc import Sequence
from typing import Any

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
_SEPARATOR_ID, _ID_BYTES = 0x7F7F7F7E, 4  # Every other id has a zero byte, so no run of them holds these four.


def counter_for(vocabulary: bytes) -> Counter:
    import tiktoken  # Late, so that the loading thread pays for the import.

    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, io.BytesIO(vocabulary))}
    encoding = tiktoken.Encoding(
        "o200k_base", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={_SEPARATOR: _SEPARATOR_ID}
    )
    ranks.clear()  # The encoder has its own copy, and the Encoding would keep this one alive.

    # What `encode_to_numpy` calls. It makes no object for each token. Without it, imports are only slower.
    encode_to_buffer: Any = getattr(getattr(encoding, "_core_bpe", None), "encode_to_tiktoken_buffer", None)

    def measure_many(texts: Sequence[str]) -> dict[str, int]:
        """In one call. After each of many, the thread would have to wait for the interpreter lock."""
        texts = [text for text in texts if _SEPARATOR not in text]
        tokens = bytes(encode_to_buffer(_SEPARATOR.join(texts), {_SEPARATOR}))
        runs = tokens.split(_SEPARATOR_ID.to_bytes(_ID_BYTES, sys.byteorder))
        return {text: len(run) // _ID_BYTES for text, run in zip(texts, runs, strict=False)}

    return Counter.exact(encoding.encode_ordinary, measure_many if encode_to_buffer else None)
