"""JSON-RPC over LSP framing, in front of `SessionService`.

A request goes from `framing` through `messages` to `connection`, which looks it up in `methods`.
Invariants: it holds no policy, answers every request, and never makes one client wait for another.
"""
