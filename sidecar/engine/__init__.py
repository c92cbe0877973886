"""Each request of the protocol as a decision: a draft and params in, events out.

Invariant: a decision that raises has changed nothing, since only the daemon can store a draft.
"""
