"""An agent that keeps its own array, and hands it to the pure core in any of the ways that hosts do."""

from itertools import count

from sidecar.engine.arrays.edits import Transcript
from sidecar.engine.arrays.passthrough import prepare_passthrough
from sidecar.engine.arrays.sync import ClientView, prepare_array
from sidecar.engine.preparing import prepare
from sidecar.sessions.loaded import past_of
from sidecar_protocol.context import PrepareParams
from tests.support import checkers
from tests.support.checkers.anthropic import merged
from tests.support.core import NO_MODEL, Host, Request, prose, raw

MODES = ("append", "array", "append, passthrough", "array, passthrough")


class ArrayAgent:
    """`frame` holds the `system` and `tools` that go with each request."""

    def __init__(self, mode, dialect, home, window=8000, **options):
        self.host = Host(dialect, window, home=home, passthrough="passthrough" in mode, **options)
        self.say, self.array, self.frame = self.host.say, [], {}
        self._appends, self._sent, self._calls = "append" in mode, 0, count()
        self._transcript, self._client_view = Transcript(), ClientView()

    def close(self):
        self.host.store.close(self.host.session)

    def send(self, *messages, check=True):
        """Adds the messages, and returns the next request."""
        self.array += messages
        host, frame = self.host, {key: raw(value) for key, value in self.frame.items()}
        if self._appends:
            host.append(*self.array[self._sent :])
            self._sent = len(self.array)
        params = PrepareParams("s", None if self._appends else list(map(raw, self.array)), **frame)
        host.last = request = Request(host.change(lambda draft: self._prepare(draft, params)))
        if check:
            read = request.messages
            if host.options.passthrough:
                is_anthropic = host.dialect == "anthropic"
                read = merged(read, "user", "assistant") if is_anthropic else checkers.tolerated(host.dialect, read)
            checkers.check(host.dialect, read, request.system, self.frame.get("tools"))
        assert request.usage.used <= request.usage.size
        return request

    def _prepare(self, draft, params):
        past = past_of(self.host.store)
        if self._appends:
            return prepare(draft, params, NO_MODEL)
        if draft.options.passthrough:
            return prepare_passthrough(draft, params, NO_MODEL, self._transcript, past)
        prepared, self._client_view = prepare_array(draft, params, NO_MODEL, self._transcript, self._client_view, past)
        return prepared

    def round(self, result, name="bash", **arguments):
        """The messages of one call and its result."""
        call_id = f"call{next(self._calls)}"
        return [*self.say.reply(calls=[(call_id, name, arguments)]), self.say.result(call_id, result)]

    def outgrow(self, times=1):
        """Works on until the history has been compacted that often. Returns the last request."""
        goal = self.host.history.compactions + times
        while True:
            request = self.send(*self.round(prose(200), command=prose(400)))
            if self.host.history.compactions >= goal:
                return request
