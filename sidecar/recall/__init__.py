"""Reading back what left the request: the transcript, search, segments, and the agent's tools.

Invariant: every answer is a function of the log and of the branch that the caller names. The search index and the
segment files are caches, so they are rebuilt rather than trusted, and nothing here writes to the log.
"""
