"""Finds the session that a request belongs to, and whether it is a step of that session or only quotes it."""

import secrets
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.proxy.config import ProxyConfig
from sidecar.proxy.conversations import Conversation, Conversations
from sidecar.proxy.openings import Openings
from sidecar.proxy.requests import ModelRequest, Name
from sidecar_client import AsyncClient, InvalidParams, UnknownSession
from sidecar_protocol import ArrayParams, MatchResult

_SAME_CONVERSATION = ("branches", "quotes", "continues")  # The later, the closer.


class Route(NamedTuple):
    """A request that is no `step` is a side request, and is not stored."""

    conversation: Conversation
    is_step: bool


class Router:
    def __init__(self, config: ProxyConfig, conversations: Conversations, openings: Openings) -> None:
        self._config, self._conversations, self._openings = config, conversations, openings
        self._tool_users: deque[str] = deque(maxlen=32)

    async def route(self, client: AsyncClient, request: ModelRequest, array: ArrayParams) -> Route | None:
        """None for a side request that quotes no session. `array` is the request as the daemon may see it."""
        if request.has_tools and request.client not in self._tool_users:
            self._tool_users.append(request.client)
        nearest = self._conversations.nearest(request)
        if nearest and nearest.is_plainly_continued_by(request):
            return Route(nearest, not request.is_side_request)
        search = _Search(client, array)
        if request.name:
            return await self._by_name(search, request, request.name)
        return await self._by_array(search, request, None)

    async def _by_name(self, search: "_Search", request: ModelRequest, name: Name) -> Route | None:
        if await search.dialect(name.session_id) not in (None, request.dialect):
            name = Name(f"{name.session_id}.{request.dialect}", name.session_id)
        match = await search.match(name.session_id)
        if match is None:
            if self._starts_nothing(request):
                return None
            inherited = await search.match(name.parent_id) if name.parent_id and request.has_reply else None
            if name.parent_id and inherited and inherited.relation in _SAME_CONVERSATION:
                await search.fork(name.parent_id, name.session_id, is_subagent=True)
        elif match.relation == "unrelated":
            return await self._by_array(search, request, name.session_id) if request.has_reply else None
        elif match.relation == "restarts" and request.is_side_request:
            return None
        is_step = not request.is_side_request and (match is None or match.relation != "quotes")
        return Route(self._conversation(request, *name), is_step)

    async def _by_array(self, search: "_Search", request: ModelRequest, parent_id: str | None) -> Route | None:
        indexed = self._openings.sessions(request)
        candidates = [session_id for session_id, dialect in indexed if dialect == request.dialect]
        alike = [each for each in self._conversations if each.dialect == request.dialect and not each.name]
        candidates += [each.session_id for each in alike if each.may_be_restarted_by(request)]
        matches = {each: match for each in dict.fromkeys(candidates) if (match := await search.match(each))}
        same = {each: match for each, match in matches.items() if match.relation in _SAME_CONVERSATION}
        if same:
            best = max(same, key=lambda each: (same[each].shared, _SAME_CONVERSATION.index(same[each].relation)))
            is_step = not request.is_side_request and same[best].relation != "quotes"
            if is_step and same[best].relation == "branches":  # An edit, or another conversation with the same past.
                best = await search.fork(best, self._new_id())
            return Route(self._conversation(request, best, parent_id), is_step)
        if self._starts_nothing(request):
            return None
        for session_id, match in matches.items():
            known = self._conversations.get(session_id)
            if match.relation == "restarts" and (
                match.keeps_newest_reply or (known and known.wrote_summary_in(request))
            ):
                return Route(self._conversation(request, session_id, parent_id), True)
        if parent := self._conversations.parent_of(request):
            parent_id = parent.session_id
        elif request.has_reply:  # The same conversation with another provider.
            parent_id = next((each for each, dialect in indexed if dialect != request.dialect), parent_id)
        return Route(self._conversation(request, self._new_id(), parent_id), True)

    def _starts_nothing(self, request: ModelRequest) -> bool:
        """Whether a request that continues no session is a side request. If it is not, its next step stores it."""
        if request.is_side_request or request.has_tools or request.has_reply:
            return request.is_side_request
        if self._config.agent or request.client in self._tool_users:
            return True
        asks_for_title = b"title" in request.body(request.messages, request.system).lower()
        prompts = (each.prompt for each in self._conversations if each.prompt not in ("", request.first_prompt))
        return asks_for_title and any(prompt in request.opening_text for prompt in prompts)

    def _conversation(self, request: ModelRequest, session_id: str, parent_id: str | None) -> Conversation:
        return self._conversations.get(session_id) or Conversation(session_id, request.dialect, request.name, parent_id)

    def _new_id(self) -> str:
        return f"{self._config.agent or 'agent'}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


class _Search:
    """The daemon's answers about one array."""

    def __init__(self, client: AsyncClient, array: ArrayParams) -> None:
        self._client, self._array = client, array

    async def dialect(self, session_id: str) -> str | None:
        with suppress(UnknownSession):
            return (await self._client.session(session_id).status()).dialect
        return None

    async def match(self, session_id: str) -> MatchResult | None:
        """None if there is no such session, or if it could not hold these messages."""
        with suppress(UnknownSession, InvalidParams):
            match = await self._client.request("context/match", replace(self._array, session_id=session_id))
            assert isinstance(match, MatchResult)
            return match
        return None

    async def fork(self, session_id: str, new_id: str, *, is_subagent: bool = False) -> str:
        """A fork keeps the summaries and the redactions. A subagent gets its title from its own task."""
        await self._client.session(session_id).fork(new_session_id=new_id)
        if is_subagent:
            await self._client.open(new_id, title="")
        return new_id
