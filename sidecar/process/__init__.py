"""The daemon as a process: finding, starting and stopping it. Invariant: it knows no request and no session."""
