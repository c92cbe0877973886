"""JSON-RPC over LSP framing. It knows nothing of sessions, answers every request and never waits for one client."""
