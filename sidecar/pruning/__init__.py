"""Making room without a summary: shortening results, dropping what carries nothing, evicting images.

Invariant: whatever is shortened keeps its place and its id, so pairs stay whole and the original can be read back.
"""
