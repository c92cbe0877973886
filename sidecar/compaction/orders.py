"""An order: the summary to fetch from a model for one compaction, and the note that it becomes."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sidecar.compaction import tiers
from sidecar.compaction.brief import Brief, OwnRequest, Written
from sidecar.compaction.cut import Cut, before_tail
from sidecar.compaction.gathering import gather_ahead
from sidecar.compaction.levels import levels_of, summary_allowance
from sidecar.compaction.notes import fingerprint, is_lasting, valid_note
from sidecar.draft import Draft
from sidecar.history.state import Note
from sidecar.pruning.images import body_limit
from sidecar_protocol.common import IdRanges
from sidecar_protocol.compactions import Summary

_PASS_1_TAIL = 0.05
_LEAST_ALLOWANCE = 32


class Order(Struct, frozen=True):
    """`children` are the active summaries that the new one is to replace."""

    draft: Draft
    cut: Cut
    brief: Brief
    children: Sequence[Summary]

    @property
    def source_ids(self) -> IdRanges:
        return self.cut.source_ids

    def note(self, compaction_id: str, written: Written) -> Note:
        gather_ahead(self.draft, self.cut.leaving)
        return Note(
            compaction_id,
            self.brief.kind,
            last_entry=[entry for entry in self.cut.covered if is_lasting(entry)][-1].id,
            fingerprint=fingerprint(self.draft.history, self.cut.covered),
            summary=tiers.summary_of(self.draft, written, self.cut, self.children),
        )


def prefire_order(draft: Draft) -> Order | None:
    """None if the history is too short for a summary to be any shorter."""
    tail = int(sum(entry.tokens for entry in draft.history.entries) * _PASS_1_TAIL)
    cut = before_tail(draft, tail, max(draft.options.keep_recent, 1))
    return _order(draft, cut, "pass1", None) if cut and cut.tokens >= levels_of(draft).least_gain else None


def compaction_order(draft: Draft, cut: Cut, instructions: str | None = None) -> Order | None:
    """Pass 2 if there is a valid note, or else the single pass."""
    noted = valid_note(draft)
    if noted is None:
        return _order(draft, cut, "single", instructions)
    note, note_cut = noted
    order = _order(draft, max(cut, note_cut, key=lambda each: each.index), "pass2", instructions)
    if order is None:
        return None
    brief = replace(
        order.brief,
        covered=(note.summary,),
        entries=tuple(filter(is_lasting, order.cut.covered[note_cut.index :])),
        also_known=(*order.brief.also_known, *(item.words for entry in note_cut.covered for item in entry.items)),
        context=(),
        own_request=None,
    )
    return replace(order, brief=brief, children=tiers.children_of(draft, note.summary))


def _order(draft: Draft, cut: Cut, kind: Literal["pass1", "pass2", "single"], instructions: str | None) -> Order | None:
    session, history = draft.session, draft.history
    entries = tuple(filter(is_lasting, cut.covered))
    if not entries:
        return None
    model = session.profile.model
    seen = (*history.preamble, *history.head, *history.entries[cut.index :])
    tokens = session.tokens - sum(entry.tokens for entry in history.entries[cut.index :])
    children = tiers.due_to_merge(draft)
    brief = Brief(
        kind,
        session.id,
        session.dialect,
        replace(model, context_window=session.budget + model.max_output_tokens),
        max_tokens=max(summary_allowance(draft, levels_of(draft)), _LEAST_ALLOWANCE),
        max_body_bytes=body_limit(draft),
        entries=entries,
        covered=children,
        context=() if children else history.summaries,
        also_known=(
            *(bytes(raw).decode() for raw in (session.frame.system, session.frame.tools)),
            *(item.words for entry in seen for item in entry.items),
        ),
        instructions=instructions,
        own_request=OwnRequest(partial(draft.render, cut=cut.index), session.frame, draft.as_predicted(tokens)),
    )
    return Order(draft, cut, brief, children)
