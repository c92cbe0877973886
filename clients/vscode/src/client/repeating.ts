/** Which requests may be sent again when their reply was lost. */

import { randomBytes, randomUUID } from "node:crypto";
import type { Method, Params } from "../api";

const REPEATABLE: ReadonlySet<Method> = new Set<Method>([
  "session/open",
  "session/append",
  "session/pin",
  "session/list",
  "session/status",
  "session/watch",
  "session/watchList",
  "session/rename",
  "session/explain",
  "session/timeline",
  "session/close",
  "turn/begin",
  "turn/end",
  "context/prepare",
  "context/preview",
  "context/overview",
  "compaction/list",
  "compaction/handover",
  "transcript/read",
  "transcript/search",
  "segment/list",
  "segment/read",
  "recall/tools",
  "recall/call",
  "workspace/textDocumentContent",
]);

export function isRepeatable(method: Method): boolean {
  return REPEATABLE.has(method);
}

/** Names what a request creates, so that a second attempt finds it instead of creating it again. */
export function identified<M extends Method>(method: M, params: Params<M>): Params<M> {
  if (method === "session/append") {
    return { ...params, idempotencyKey: (params as Params<"session/append">).idempotencyKey ?? randomUUID() };
  }
  if (method === "session/open") {
    return { ...params, sessionId: (params as Params<"session/open">).sessionId ?? newSessionId() };
  }
  return params;
}

function newSessionId(): string {
  const day = new Date().toISOString().slice(0, 10).replaceAll("-", "");
  return `${day}-${randomBytes(5).toString("hex")}`;
}
