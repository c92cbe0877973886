"""The calls that ask for a summary: the session's own request once more, or rendered text in pieces."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from sidecar.compaction import prompt
from sidecar.compaction.prompt import Block, Piece
from sidecar.compaction.summary import OwnRequest, SummaryInput
from sidecar.dialects.registry import dialect_named
from sidecar.dialects.settings import asks_for_reasoning, fit_settings, thinking_budget
from sidecar.summarizers.interface import Summarizer, SummaryFailed
from sidecar.tokens.counter import Counter
from sidecar_protocol.common import DialectName
from sidecar_protocol.context import CompleteParams

# An output cap that current models accept, for when nobody has told us of a higher one.
_USUAL_OUTPUT_LIMIT = 8192
# For reasoning that has no budget of its own but counts against the output cap. Not measured on a hosted model.
_REASONING_TOKENS = 4096
# For what we add after measuring: the advice of a retry, and the envelope of the request.
_SLACK_TOKENS = 80
_SLACK_BYTES = 1024
# Rendered text is counted with our tokenizer, not with the model's.
_USABLE_WINDOW = 0.85


class Retry(Struct, frozen=True):
    """What earlier answers have taught."""

    advice: str | None = None
    forbid_tools: bool = False
    reasons_unseen: bool = False


Ask = Callable[[Retry], CompleteParams]
"""The call to make, first or again."""


class Target(Struct, frozen=True):
    """The model that is asked, and its limits."""

    dialect: DialectName
    model: str
    is_own: bool
    window: int
    output_limit: int


def target_of(summarizer: Summarizer, summary_input: SummaryInput) -> Target:
    dialect, model = summarizer.model_for(summary_input)
    settings = summarizer.settings
    is_own = (dialect, model) == (summary_input.dialect, summary_input.model.name)
    window = settings.context_window or summary_input.model.context_window
    if summarizer.name == "client":
        window = min(window, summary_input.model.context_window)
    known_limit = max(_USUAL_OUTPUT_LIMIT, summary_input.model.max_output_tokens if is_own else 0)
    return Target(dialect, model, is_own, window, settings.max_output_tokens or known_limit)


def repeat_of_own(summary_input: SummaryInput, target: Target, count: Counter) -> Ask | None:
    """Asks by repeating the session's request. None if no cache would serve it, or the answer has no room."""
    own = summary_input.own_request
    if own is None or not target.is_own or summary_input.kind == "pass2":
        return None
    try:
        settings = fit_settings(msgspec.json.decode(own.frame.settings))
    except msgspec.ValidationError:  # A number that no float holds. Settings are stored unread.
        return None
    wanted = min(summary_input.max_tokens, target.output_limit)
    closing = prompt.instruction(
        rendered=False,
        words=prompt.words_for(wanted),
        after_summaries=bool(summary_input.context),
        merging=bool(summary_input.covered),
    )
    closing = prompt.focused(closing, summary_input.instructions)
    room = min(target.output_limit, target.window - own.tokens - count(closing) - _SLACK_TOKENS)
    thinking = thinking_budget(settings)
    if room < wanted + thinking and room < max(target.output_limit, thinking + 1):
        return None
    reasons = asks_for_reasoning(settings) or any(
        item.kind == "reasoning" for entry in summary_input.entries for item in entry.items
    )
    first = own.with_instruction(closing)
    if _bytes_of(own, first.messages) + _SLACK_BYTES > summary_input.max_body_bytes:
        return None
    tools = _given(own.frame.tools)

    def ask(retry: Retry) -> CompleteParams:
        request = own.with_instruction(prompt.corrected(closing, retry.advice)) if retry.advice else first
        reasoning = thinking or _REASONING_TOKENS * (reasons + retry.reasons_unseen)
        return CompleteParams(
            session_id=summary_input.session_id,
            dialect=target.dialect,
            model=target.model,
            messages=request.messages,
            max_output_tokens=min(room, wanted + reasoning),
            system=_given(request.system),
            tools=tools,
            settings=_without_calls(settings, target.dialect) if retry.forbid_tools and tools else settings,
        )

    return ask


class Rendering:
    """Shares out a window: the instruction, the surroundings, the summary so far, a piece and the answer."""

    def __init__(self, summary_input: SummaryInput, target: Target, count: Counter) -> None:
        self._input, self._target = summary_input, target
        usable = int(target.window * _USABLE_WINDOW)
        self._measure = prompt.measure_for(count, usable, max(1, summary_input.max_body_bytes - _SLACK_BYTES))
        self._cap = max(1, min(summary_input.max_tokens, target.output_limit, usable // 5))
        before, after = prompt.surroundings_of(summary_input)
        self._closing = prompt.instruction(
            rendered=True,
            words=prompt.words_for(self._cap),
            after_summaries=before.tag == "earlier" and bool(before.text),
            tail=bool(after.text),
        )
        bare = self._measure(prompt.rendered_prompt("", (), "", self._closing))
        spare = max(0, usable - bare - _SLACK_TOKENS - self._cap)
        self._before = self._fitted(before, spare // 4).render() if before.text else ""
        self._after = self._fitted(after, spare // 8).render() if after.text else ""
        if summary_input.instructions:
            self._closing = prompt.focused(
                self._closing, self._fitted(Block("focus", summary_input.instructions), spare // 4).text
            )
        self._room = spare + bare - self._measure(prompt.rendered_prompt(self._before, (), self._after, self._closing))
        self._carried = max(prompt.SMALLEST_BLOCK, min(self._cap + 16, self._room // 2))

    def split(self, blocks: Sequence[Block], carrying: bool) -> list[Piece]:
        """Packs blocks into pieces that fit. If `carrying`, the first already comes with a summary so far."""
        if not carrying and self._room >= prompt.SMALLEST_BLOCK:
            whole = prompt.split(blocks, self._room, self._measure)
            if len(whole) == 1:
                return whole
        if self._room - self._carried < prompt.SMALLEST_BLOCK:
            raise SummaryFailed(f"the summarizer's window of {self._target.window} tokens is too small")
        return prompt.split(blocks, self._room - self._carried, self._measure)

    def ask_for(self, piece: Piece, so_far: str | None) -> Ask:
        carried = [self._fitted(Block("summary", so_far), self._carried).render()] if so_far else []
        text = prompt.rendered_prompt(self._before, [*carried, *piece.texts], self._after, self._closing)
        unused = max(0, self._room - piece.size - sum(map(self._measure, carried)))
        user_message = dialect_named(self._target.dialect).user_message

        def ask(retry: Retry) -> CompleteParams:
            reasoning = min(unused, 2 * _REASONING_TOKENS) if retry.reasons_unseen else 0
            return CompleteParams(
                session_id=self._input.session_id,
                dialect=self._target.dialect,
                model=self._target.model,
                messages=[user_message(prompt.corrected(text, retry.advice))],
                max_output_tokens=min(self._target.output_limit, self._cap + reasoning),
            )

        return ask

    def size_with(self, piece: Piece) -> int:
        """The smallest window that would have been shared out the same way."""
        return self._target.window - int((self._room - piece.size) / _USABLE_WINDOW)

    def _fitted(self, block: Block, room: int) -> Block:
        return block.excerpt(room, self._measure)


def _given(value: Raw | None) -> Raw | None:
    return None if value is None or bytes(value) == b"null" else value


def _bytes_of(own: OwnRequest, messages: Sequence[Raw]) -> int:
    frame = own.frame
    return sum(len(each) + 1 for each in (frame.system, frame.tools, frame.settings, *messages))


def _without_calls(settings: Any, dialect: DialectName) -> Any:
    """Forbids tool calls. Only for a retry, since on Anthropic this forfeits the cached messages."""
    return (settings or {}) | dialect_named(dialect).no_tool_calls if isinstance(settings, dict | None) else settings
