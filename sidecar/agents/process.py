"""Finding and running the agent's program, on this system."""

import sys

if sys.platform == "win32":
    from sidecar.agents.windows_process import exit_as, find, name_of, popen_arguments, run
else:
    from sidecar.agents.posix_process import exit_as, find, name_of, popen_arguments, run

__all__ = ["exit_as", "find", "name_of", "popen_arguments", "run"]
