"""An HTTP proxy between an agent and its provider, and a client of the daemon like any editor.

Invariant: it holds no history policy, and the agent's credentials go to the upstream and nowhere else.
"""
