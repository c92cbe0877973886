"""Times and ages as options."""

import re
import time
from datetime import datetime

import click

_AGE = re.compile(r"([0-9]{1,6}) ?([hdw])", re.IGNORECASE)
_SECONDS = {"h": 3600, "d": 86_400, "w": 604_800}


class _Moment(click.ParamType[float]):
    """An age or a local date, as seconds since the epoch."""

    name = "when"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if age := _AGE.fullmatch(value.strip()):
            return time.time() - int(age[1]) * _SECONDS[age[2].lower()]
        try:
            return datetime.fromisoformat(value.strip()).timestamp()
        except (ValueError, OverflowError, OSError):
            self.fail("Give an age such as 12h, 3d or 2w, or a date such as 2026-03-01 or '2026-03-01 14:30'.")


MOMENT = _Moment()
