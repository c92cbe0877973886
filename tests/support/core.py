"""A host in the test's own process: the pure core behind the calls of the protocol, without the daemon."""

import json
from functools import cache

import msgspec
import tiktoken

from sidecar import engine
from sidecar.compaction.summary import SummaryResult
from sidecar.dialects.models import facts_for
from sidecar.dialects.registry import dialect_named, parser
from sidecar.draft import Draft, Rules
from sidecar.engine import appending, manual, opening, pins_and_drops, preparing, reporting, restoring
from sidecar.engine.fallback import Fallback
from sidecar.history import events as ev
from sidecar.history.apply import entry_of, start
from sidecar.history.state import Profile
from sidecar.storage.store import Store
from sidecar.tokens.counter import Counter
from sidecar_protocol.common import MessageInfo, Model
from sidecar_protocol.context import CompactParams, PrepareParams, ProviderError
from sidecar_protocol.options import Options
from sidecar_protocol.sessions import AppendParams, PinParams
from tests.support import checkers
from tests.support.checkers.builders import BUILDERS
from tests.support.places import VOCABULARY, missing

NO_MODEL = Fallback("no model is offered")


@cache
def vocabulary():
    if not any(VOCABULARY.glob("*")):
        missing("the vocabulary is missing; run make setup")
    return tiktoken.get_encoding("o200k_base")


def raw(value):
    return msgspec.Raw(msgspec.json.encode(value))


def prose(tokens, label="word"):
    """About this many tokens, beginning with the label."""
    return " ".join([label, *["and", "then", "some", "more"] * (tokens // 4)])


class Request:
    """What `context/prepare` gave, as plain JSON."""

    def __init__(self, prepared):
        result = prepared.result
        self.messages, self.system = json.loads(msgspec.json.encode([result.messages, result.system]))
        self.usage, self.rewrite, self.revision = result.usage, result.rewrite, result.revision
        self.stats, self.summary_request, self.warning = prepared.stats, prepared.summary_request, prepared.warning
        self.text = json.dumps([self.system, self.messages], ensure_ascii=False)


class Host:
    """Every request is put to the dialect's checker. With `home`, changes go to a real store too.

    `options` have their Python names. `say` builds messages of the dialect.
    """

    def __init__(self, dialect="openai-chat", window=8000, output=0, model="test", facts=None, home=None, **options):
        self.dialect, self.say, self.facts, self.home = dialect, BUILDERS[dialect], facts or {}, home
        self.options = Options(**{"trigger_percent": 80, "target_percent": 55} | options)
        self.count = Counter.exact(vocabulary().encode_ordinary)
        created = ev.Created("s", dialect, Profile(Model(model, window, output)))
        self.session = start(created, 0.0)
        self.session.revision = 1
        self.store = home and Store.create(home, ev.Change(1, 0.0, (created,)), self.session)
        self.events, self.last, self._calls = [], None, 0

    @property
    def history(self):
        return self.session.history

    def logged(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def draft(self, profile=None):
        facts = facts_for((profile or self.session.profile).model.name, self.dialect, self.facts)
        restore, folder = self.store.restore if self.store else None, self.session.id
        stored = f"/{folder}/updates.jsonl", f"/{folder}/compaction/INDEX.md"
        paths = stored if self.store else (f"{folder}/log", f"{folder}/index")
        rules = Rules(dialect_named(self.dialect), self.options, facts, self.count, restore, *paths)
        return Draft(self.session, rules, float(self.session.revision))

    def change(self, decide, profile=None):
        draft = self.draft(profile)
        result = engine.decide(draft, decide)
        if draft.events and self.store:
            self.store.commit(draft.change(), draft.session)
        self.session = draft.result()
        self.events += draft.events
        return result

    def append(self, *messages, expected_revision=None, **info):
        infos = [MessageInfo(**info)] * len(messages) if info else None
        params = AppendParams(self.session.id, list(map(raw, messages)), infos, expected_revision)
        return self.change(lambda draft: appending.append(draft, params)).item_ids

    def user(self, text, **info):
        return self.append(self.say.user(text), **info)[0]

    def reply(self, text="", calls=(), thinking=None):
        """`calls` are ids, or whole calls."""
        calls = [(call, "bash", {"command": f"run {call}"}) if isinstance(call, str) else call for call in calls]
        return self.append(*self.say.reply(text, calls, thinking))

    def result(self, call_id, text):
        return self.append(self.say.result(call_id, text))[0]

    def round(self, *results, thinking=None):
        """A reply with a call for each of these results, and then the results. Returns their ids."""
        ids = [f"call{self._calls + n}" for n in range(len(results))]
        self._calls += len(results)
        self.reply(calls=ids, thinking=thinking)
        return [self.result(*pair) for pair in zip(ids, results, strict=True)]

    def prepare(self, fallback=NO_MODEL, **params):
        """With no `fallback` a model is on offer: see `Request.wanted` and `MustWait`."""
        params |= {key: raw(params[key]) for key in ("system", "tools", "settings") if key in params}
        params = PrepareParams(self.session.id, **params)
        self.last = request = Request(self.change(lambda draft: preparing.prepare(draft, params, fallback)))
        tools, strict = msgspec.json.decode(self.session.frame.tools), self.draft().rules.facts.strict_roles
        if request.messages:
            read = checkers.tolerated(self.dialect, request.messages) if self.options.passthrough else request.messages
            checkers.check(self.dialect, read, request.system, tools, strict)
        assert request.usage.used <= request.usage.size
        return request

    def compact(self, fallback=NO_MODEL, pending_is_ours=False):
        params = CompactParams(self.session.id)
        return self.change(lambda draft: manual.compact_now(draft, params, fallback, pending_is_ours=pending_is_ours))

    def answer(self, plan, text="The work went on.", known_facts=()):
        """Stores a model's summary for an order, as the scheduler does."""
        written = SummaryResult(text, "scripted", "1", known_facts)
        note = plan.pending_summary("job", written)
        self.change(lambda draft: draft.emit(ev.SummaryStored(note)))

    def original(self, item_id):
        return entry_of(next(e for e in self.logged(ev.Appended) if e.id == item_id), parser(self.dialect))

    def pin(self, target):
        target = target if isinstance(target, str) else self.original(target)
        self.change(lambda draft: pins_and_drops.pin(draft, target))

    def unpin(self, target):
        params = PinParams(self.session.id, **{"text" if isinstance(target, str) else "item_id": target})
        self.change(lambda draft: pins_and_drops.unpin(draft, params))

    def drop(self, *item_ids):
        self.change(lambda draft: pins_and_drops.drop(draft, list(map(self.original, item_ids))))

    def report_usage(self, usage):
        return self.change(lambda draft: reporting.report_usage(draft, usage, self.last.stats))

    def report_error(self, body, status=400):
        return self.change(lambda draft: reporting.report_error(draft, ProviderError(body, status), self.last.stats))

    def switch(self, model, window, output=0):
        profile = Profile(Model(model, window, output))
        self.change(lambda draft: opening.configure(draft, profile), profile)

    def rewind(self, to_revision=None, **where):
        point = ev.Rewound(to_revision) if to_revision else self.store.locate(self.session, **where)
        self.change(
            lambda draft: restoring.rewind(draft, point, self.store.state_at(point.revision, point.before_item))
        )

    def restart(self, session_id=None):
        self.store.close(self.session)
        self.store, self.session, warnings = Store.open(self.home, session_id or self.session.id)
        assert not warnings

    def fork(self, new_id, **where):
        """Goes on in the fork."""
        self.store.fork(self.session, new_id, self.store.locate(self.session, **where) if where else None, 0.0)
        self.restart(new_id)
        self.change(restoring.settle_fork)
