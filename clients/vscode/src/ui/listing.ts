/** Sessions, segments and pins, as both the tree and the pickers show them. */

import type { Pin, SegmentRow, SessionRow } from "../api";
import { counted, dateOf, inert, joined, nameOf, percent, span } from "./text";

export interface Caption {
  label: string;
  description: string;
  detail: string;
}

export function sessionCaption(session: SessionRow): Caption {
  return {
    label: nameOf(session),
    description: joined(
      session.parentId ? "subagent" : session.agent,
      percent(session.usage),
      counted(session.turns, "turn"),
    ),
    detail: joined(dateOf(session.updatedAt), session.model.name, session.workspace, session.sessionId),
  };
}

export function segmentCaption(segment: SegmentRow): Caption {
  return {
    label: `Segment ${segment.number}`,
    description: joined(segment.topic, span("turn", segment.firstTurn, segment.lastTurn)),
    detail: joined(dateOf(segment.time), `${Math.ceil(segment.bytes / 1000)} KB`, segment.keywords.join(", ")),
  };
}

export function pinCaption(pin: Pin): Caption {
  const size = counted(pin.tokens, "token");
  return {
    label: inert(pin.text, 80),
    description: pin.itemId ? joined(`item ${pin.itemId}`, size) : size,
    detail: inert(pin.text, 500),
  };
}
