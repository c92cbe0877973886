"""Finds the session that a request belongs to, and whether it is a step of that session or only quotes it."""

import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.dialects.fingerprints import rounds_in
from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.conversations import Conversation, Conversations
from sidecar.proxy.openings import Openings
from sidecar.proxy.requests import ModelRequest, Name
from sidecar_client import AsyncClient, InvalidParams, UnknownSession
from sidecar_protocol import ArrayParams, DialectName, MatchResult, ScrubResult

_SAME_CONVERSATION = ("continues", "quotes", "branches")


class Route(NamedTuple):
    """A request that is no `step` is not stored. If it was a step after all, the next one stores it."""

    conversation: Conversation
    is_step: bool


class Router:
    def __init__(self, config: ProxyConfig, conversations: Conversations, openings: Openings) -> None:
        self._config, self._conversations, self._openings = config, conversations, openings

    async def route(self, client: AsyncClient, request: ModelRequest, array: ArrayParams) -> Route | None:
        """None for a side request that quotes no session. `array` is the request as the daemon may see it."""
        nearest, search = self._conversations.nearest(request), _Search(client, request.dialect, array)
        if nearest and nearest.is_plainly_continued_by(request):
            route: Route | None = Route(nearest, is_step=True)
        elif request.name:
            route = await self._by_name(search, request, request.name)
        else:
            route = await self._by_array(search, request, None)
        return route and Route(route.conversation, route.is_step and not request.is_side_request)

    async def _by_name(self, search: "_Search", request: ModelRequest, name: Name) -> Route | None:
        if await search.is_in_another_dialect(name.session_id):
            name = Name(f"{name.session_id}.{request.dialect}", name.session_id)
        match, conversation = await search.match(name.session_id), self._conversation(request, *name)
        if match is None:
            if self._starts_nothing(request):
                return None
            if name.parent_id and request.has_reply and not await search.is_in_another_dialect(name.parent_id):
                inherited = await search.match(name.parent_id)
                if inherited and inherited.relation in _SAME_CONVERSATION:
                    await search.fork(name.parent_id, name.session_id, is_subagent=True)
            return Route(conversation, is_step=True)
        if match.relation == "unrelated":
            return await self._by_array(search, request, name.session_id) if request.has_reply else None
        if match.relation in ("restarts", "replaces") and request.is_side_request:
            return None
        if match.relation == "restarts":
            is_sure = request.opens_with_summary or rounds_in(request.fingerprints) > 1
            return Route(conversation, is_sure or match.keeps_newest_reply or conversation.wrote_summary_in(request))
        return Route(conversation, match.relation != "quotes")

    async def _by_array(self, search: "_Search", request: ModelRequest, parent_id: str | None) -> Route | None:
        indexed = self._openings.sessions(request)
        candidates = [session_id for session_id, dialect in indexed if dialect == request.dialect]
        alike = [each for each in self._conversations if each.dialect == request.dialect and not each.name]
        candidates += [each.session_id for each in alike if each.may_be_restarted_by(request)]
        matches = {each: match for each in dict.fromkeys(candidates) if (match := await search.match(each))}
        if same := [each for each, match in matches.items() if _is_same_conversation(match, request)]:
            best = max(same, key=lambda each: _closeness(matches[each]))
            relation = matches[best].relation
            if relation == "branches" and not request.is_side_request:  # An edit, or a twin with the same past.
                best = await search.fork(best, self._new_id())
            return Route(self._conversation(request, best, parent_id), relation != "quotes")
        if self._starts_nothing(request):
            return None
        for session_id, match in matches.items():
            conversation = self._conversation(request, session_id, parent_id)
            if match.relation == "restarts" and (match.keeps_newest_reply or conversation.wrote_summary_in(request)):
                return Route(conversation, is_step=True)
        if parent := self._conversations.parent_of(request):
            parent_id = parent.session_id
        elif request.has_reply:  # The same conversation with another provider.
            parent_id = next((each for each, dialect in indexed if dialect != request.dialect), parent_id)
        new_id = self._new_id()
        for session_id in matches:
            if await search.holds_redacted_text(session_id):  # A fork keeps it out.
                await search.fork(session_id, new_id)
                break
        return Route(self._conversation(request, new_id, parent_id), is_step=True)

    def _starts_nothing(self, request: ModelRequest) -> bool:
        """Whether a request that continues no session is a side request."""
        return request.is_side_request or bool(self._config.agent and not (request.has_tools or request.has_reply))

    def _conversation(self, request: ModelRequest, session_id: str, parent_id: str | None) -> Conversation:
        return self._conversations.get(session_id) or Conversation(session_id, request.dialect, request.name, parent_id)

    def _new_id(self) -> str:
        return f"{self._config.agent or 'agent'}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def _is_same_conversation(match: MatchResult, request: ModelRequest) -> bool:
    """Without an id, another system text passes only in an array that plainly goes on, as after a resume."""
    goes_on = request.has_reply and match.relation != "branches"
    return match.relation in _SAME_CONVERSATION and (match.same_system or goes_on)


def _closeness(match: MatchResult) -> tuple[int, bool]:
    return match.shared - 2 * match.missing, match.same_system


class _Search:
    """The daemon's answers about one array."""

    def __init__(self, client: AsyncClient, dialect: DialectName, array: ArrayParams) -> None:
        self._client, self._dialect, self._array = client, dialect, array

    async def is_in_another_dialect(self, session_id: str) -> bool:
        with suppress(UnknownSession):
            return (await self._client.session(session_id).status()).dialect != self._dialect
        return False

    async def match(self, session_id: str) -> MatchResult | None:
        """None if there is no such session, or if it could not hold these messages."""
        with suppress(UnknownSession, InvalidParams):
            match = await self._client.request("context/match", replace(self._array, session_id=session_id))
            assert isinstance(match, MatchResult)
            return match
        return None

    async def holds_redacted_text(self, session_id: str) -> bool:
        return await self._client.request("context/scrub", replace(self._array, session_id=session_id)) != ScrubResult()

    async def fork(self, session_id: str, new_id: str, *, is_subagent: bool = False) -> str:
        """A fork keeps the summaries and the redactions. A subagent gets its title from its own task."""
        await self._client.session(session_id).fork(new_session_id=new_id)
        if is_subagent:
            await self._client.open(new_id, title="")
        return new_id
