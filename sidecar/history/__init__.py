"""A session's state, and the events that change it.

Invariant: this package knows no provider and no policy. Events hold outcomes, so applying them live and on
reload gives the same state, whatever the release.
"""
