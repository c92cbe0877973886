"""Replays agents' logs through the daemon and through its alternatives, and scores every request that each would send.

A contender is a context manager that takes a window and a function that writes summaries. It yields a function from
the messages since the last request to the next request.
"""
