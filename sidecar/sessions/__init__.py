"""The session service: one typed method per operation, and the work that goes on in the background.

Invariant: it knows no transport. A session changes only during a turn of its actor, by storing a draft that the pure
core has filled. Whatever is slow (a model, a search, a copy) runs beside the actor, on a state that no longer changes.
"""
