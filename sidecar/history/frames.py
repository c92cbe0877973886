"""Logs a frame by what changed in it, since some hosts put a clock in the system text of every request."""

from bisect import bisect_left
from zlib import crc32

from msgspec import Raw

from sidecar.history.events import Framed, Reframed, Splice
from sidecar.history.state import Frame

_LEAST_SAVING = 256  # In characters. Below this, the whole frame is as short, and plainer to read.


def event_for(old: Frame, new: Frame) -> Framed | Reframed:
    splices = [_splice(_text(before), _text(after)) for before, after in zip(_parts(old), _parts(new), strict=True)]
    if sum(each.start + each.end for each in splices) < _LEAST_SAVING:
        return Framed(new)
    system, tools, settings = splices
    return Reframed(_checksum(old), system, tools, settings, new.system_tokens, new.tools_tokens)


def after(old: Frame, event: Framed | Reframed) -> Frame:
    """The frame after an event. If damage has taken the frame that it was made against, the old one stays."""
    if isinstance(event, Framed):
        return event.frame
    if event.base != _checksum(old):
        return old
    system, tools, settings = map(_spliced, _parts(old), (event.system, event.tools, event.settings))
    return Frame(system, tools, settings, event.system_tokens, event.tools_tokens)


def _splice(old: str, new: str) -> Splice:
    most = min(len(old), len(new))
    if old == new:
        return Splice(most, "", 0)
    start = bisect_left(range(most), True, key=lambda n: not old.startswith(new[: n + 1]))
    end = bisect_left(range(most - start), True, key=lambda n: not old.endswith(new[-n - 1 :]))
    return Splice(start, new[start : len(new) - end], end)


def _spliced(part: Raw, splice: Splice) -> Raw:
    old = _text(part)
    return Raw((old[: splice.start] + splice.text + old[len(old) - splice.end :]).encode())


def _parts(frame: Frame) -> tuple[Raw, Raw, Raw]:
    return frame.system, frame.tools, frame.settings


def _text(part: Raw) -> str:
    return bytes(part).decode()


def _checksum(frame: Frame) -> int:
    return crc32(b"".join(_parts(frame)))
