"""Sets the interpreter and the allocator for a process in which one session must not hold up another."""

import ctypes
import gc
import sys
from contextlib import suppress

# Sessions work in threads, and the event loop waits this long for the interpreter after each system call.
# The default is 5 ms.
_SWITCH_INTERVAL_S = 0.0005
# A compaction makes tens of thousands of small objects and hardly a cycle. The default is 700.
_YOUNG_OBJECTS = 20_000
# glibc grows a block that has a mapping of its own without copying it. By default that starts at up to 32 MB.
_OWN_MAPPING_BYTES = 8 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune() -> None:
    """Call it once the modules are loaded."""
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    gc.freeze()  # Collections need not visit the modules, lsprotocol's many classes above all.
    gc.set_threshold(_YOUNG_OBJECTS)
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):  # Another C library.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)
            mallopt(_M_TRIM_THRESHOLD, 2 * _OWN_MAPPING_BYTES)  # The ratio that glibc keeps by itself.
