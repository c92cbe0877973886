/** Sessions, segments and pins, as both the tree and the pickers show them. */

import type { Client, ListResult, Pin, SegmentRow, SessionRow } from "../api";
import { settings, workspacePath } from "../settings";
import { counted, dateOf, inert, nameOf, percent, span } from "./text";

export interface Caption {
  label: string;
  description: string;
  detail: string;
}

export async function listSessions(client: Client): Promise<Required<Pick<ListResult, "sessions" | "unreadable">>> {
  const workspace = settings.showsAllSessions() ? undefined : workspacePath();
  let page = await client.request("session/list", { workspace });
  const { sessions, unreadable = [] } = page;
  while (page.nextCursor) {
    page = await client.request("session/list", { workspace, cursor: page.nextCursor });
    sessions.push(...page.sessions);
  }
  return { sessions, unreadable };
}

export function sessionCaption(session: SessionRow): Caption {
  return {
    label: nameOf(session),
    description: joined(percent(session.usage), counted(session.turns, "turn"), session.forkedFrom && "fork"),
    detail: joined(session.sessionId, session.model.name, dateOf(session.updatedAt), session.workspace),
  };
}

export function segmentCaption(segment: SegmentRow): Caption {
  return {
    label: `Segment ${segment.number}`,
    description: joined(span("turn", segment.firstTurn, segment.lastTurn), `${Math.ceil(segment.bytes / 1000)} KB`),
    detail: joined(dateOf(segment.time), segment.keywords.join(", ")),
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

function joined(...parts: (string | null | undefined)[]): string {
  return inert(parts.filter(Boolean).join(" · "), 400);
}
