import type { Method, SessionParams } from "../api";

const HOLDING = ["session/open", "session/watch", "turn/begin"] as const;
type Holding = (typeof HOLDING)[number] | "session/watchList";

const RELEASES: Partial<Record<Method, readonly Holding[]>> = {
  "turn/end": ["turn/begin"],
  "session/close": HOLDING,
  "session/delete": HOLDING,
};

/** What the daemon holds for a connection and forgets with it: subscriptions and turn leases. */
export class Standing {
  private readonly held = new Map<Method, Set<string>>(HOLDING.map((method) => [method, new Set()]));
  private watchesList = false;

  /** Call after a request succeeded. */
  hold(method: Method, params: object): void {
    this.watchesList ||= method === "session/watchList";
    this.held.get(method)?.add((params as SessionParams).sessionId);
  }

  /** Call before a request is sent, so that a lease that could not be ended is not taken again later. */
  release(method: Method, params: object): void {
    for (const holding of RELEASES[method] ?? []) this.held.get(holding)?.delete((params as SessionParams).sessionId);
  }

  /** The requests that bring a new connection to the same standing. */
  requests(): [Holding, Partial<SessionParams>][] {
    const ofSessions = HOLDING.flatMap((method) =>
      [...(this.held.get(method) ?? [])].map((sessionId): [Holding, SessionParams] => [method, { sessionId }]),
    );
    return this.watchesList ? [["session/watchList", {}], ...ofSessions] : ofSessions;
  }
}
