"""The daemon as a process: finding, starting, reaching and stopping it.

Invariants: it knows no session. What differs between systems is behind `system`, which is the module `posix` or
`windows`; they have the same functions, and mypy checks the callers against each.
An editor waits for `forwarder`, so that and the modules it imports load no library.
"""

import sys

if sys.platform == "win32":
    from sidecar.process import windows as system
else:
    from sidecar.process import posix as system

__all__ = ["system"]
