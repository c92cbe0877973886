"""Connections, sessions and the work in the background.

Invariant: only a session's actor changes it, and only by storing a draft that the pure core has filled. Whatever
is slow (a model, a search, a copy) runs beside the actor, on a state that no longer changes.
"""
