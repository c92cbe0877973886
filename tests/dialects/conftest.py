import json

import msgspec
import pytest

from sidecar.dialects.interface import Parts
from sidecar.dialects.models import ModelFacts
from sidecar.dialects.registry import dialect_named
from sidecar.history.items import Entry
from sidecar.history.state import Frame
from tests.support import checkers


def _raw(value):
    return msgspec.Raw(msgspec.json.encode(value))


@pytest.fixture(scope="session")
def sent():
    """Renders messages, has the dialect's checker accept the request, and returns its messages and system."""

    def render(name, messages, *, preamble=(), head=(), system=None, tools=None, settings=None, strict=False, **rest):
        dialect = dialect_named(name)

        def entries(part):
            return [Entry(1, _raw(message), 0, items=dialect.parse(message)) for message in part]

        frame = Frame(_raw(system), _raw(tools), _raw(settings))
        own = entries(map(dialect.user_message, head))
        parts = Parts(frame, entries(preamble), own, entries(messages), **{"cache_markers": "forward"} | rest)
        request = dialect.render(parts, ModelFacts(strict_roles=strict, chat_cache_markers=True))
        rendered, system = json.loads(msgspec.json.encode([request.messages, request.system]))
        checkers.check(name, rendered, system, tools, strict)
        return rendered, system

    return render
