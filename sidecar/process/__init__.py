"""The daemon as a process: finding, starting, reaching and stopping it.

Invariants: it knows no session, and what needs Unix sockets, `fork` or file ownership is in `posix`.
An editor waits for `forwarder`, so that and the modules it imports load no library.
"""
