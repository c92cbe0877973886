"""Replacing old history with summaries and a ledger.

Invariant: this package plans a summary and never fetches one, and what must be exact is carried by code, so no
model's answer can lose the task or corrupt the history.
"""
