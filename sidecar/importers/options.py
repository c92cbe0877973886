"""The options of an import, and the session's name and model where the user gives none."""

import re
import unicodedata
from pathlib import PurePath
from typing import NamedTuple

from sidecar.errors import Refusal
from sidecar.importers.conversation import Conversation
from sidecar.importers.records import label
from sidecar_client._models import listed_window
from sidecar_protocol.common import DialectName, Model

_SUFFIXES = re.compile(r"(?:\.(?:jsonl?|ndjson|txt|log|gz|bz2|xz|zstd?)){1,4}$", re.IGNORECASE)
_LONGEST_NAME = 120
"""Leaves room for a number within the 128 characters of a session id."""

_STEPS = (200_000, 400_000, 1_000_000)
_MOST_OUTPUT = 16_000
_FAMILIES = {"gemini": 1_048_576, "gpt-5": 400_000, "codex": 400_000, "claude": 200_000}
UNKNOWN_MODEL = Model("unknown", 128_000, _MOST_OUTPUT)


class ImportOptions(NamedTuple):
    """What the user has chosen. None leaves it to the file."""

    dialect: DialectName | None = None
    model: str | None = None
    window: int | None = None
    max_output: int | None = None
    skip_damaged: bool = False

    def model_for(self, conversation: Conversation) -> Model:
        model = model_of(conversation, label(self.model), self.window, self.max_output)
        if model.max_output_tokens >= model.context_window:
            message = f"--max-output must be less than the window, which is {model.context_window:,} tokens."
            raise Refusal("invalidParams", message)
        return model


def session_name(file_name: str) -> str:
    """A valid session id, whatever the file is called."""
    stem = unicodedata.normalize("NFKD", _SUFFIXES.sub("", PurePath(file_name).name))
    plain = "".join(character for character in stem if not unicodedata.combining(character))
    return re.sub(r"[^A-Za-z0-9._-]+", "-", plain).strip("._-")[:_LONGEST_NAME].rstrip(".") or "imported"


def model_of(conversation: Conversation, name: str | None, window: int | None, max_output: int | None) -> Model:
    """Chooses the session's model: what is given wins over what the file tells, and that over the table of models."""
    window = window or (_usual_window(name) if name else None) or _told_window(conversation)
    if max_output is None:
        max_output = conversation.max_output
        # A request's limit can be most of a window that was only guessed.
        if max_output is None or (max_output > window // 2 and window != conversation.window):
            max_output = min(window // 8, _MOST_OUTPUT)
    return Model(name or conversation.model or UNKNOWN_MODEL.name, window, max_output)


def _told_window(conversation: Conversation) -> int:
    if conversation.window:
        return conversation.window
    usual = _usual_window(conversation.model or "") or UNKNOWN_MODEL.context_window
    proven = conversation.largest_prompt
    return usual if proven <= usual else next((step for step in _STEPS if proven <= step), proven)


def _usual_window(model: str) -> int | None:
    """Asks the table that the proxy uses. It lacks new models, some Gemini windows and Claude Code's `[1m]` suffix."""
    if model.endswith("[1m]"):
        return 1_000_000
    by_family = next((window for family, window in _FAMILIES.items() if family in model.lower()), None)
    return (listed_window(model, None) if model else None) or by_family
