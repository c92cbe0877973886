"""A token count without a vocabulary."""


def estimate(text: str) -> int:
    return len(text.encode(errors="replace")) // 3 + 1
