/** What other extensions get from `activate()`. This file and `protocol.ts` are public; the rest of `src` is not. */

import type { CancellationToken, Disposable, Event } from "vscode";
import type { CompleteParams, CompleteResult, ErrorData, Notifications, Requests } from "./protocol";

export type * from "./protocol";

export type Method = keyof Requests;
export type Params<M extends Method> = Requests[M]["params"];
export type Result<M extends Method> = Requests[M]["result"];

export interface SidecarApi {
  /** A connection of your own, with its own sessions and turn leases. It is made when first used. */
  connect(options?: ClientOptions): Client;
  /** Shows a session in this window's status bar, and makes it the one that commands act on outside other sessions' documents. */
  follow(sessionId: string): Promise<void>;
  /** The session that this window follows. */
  readonly followed: string | undefined;
  /** What to give `session/open` as `workspace`, so that this window lists the session as its own. */
  readonly workspace: string | undefined;
  isError(error: unknown): error is SidecarError;
}

export interface ClientOptions {
  /** Offers your model for the summaries of the sessions that this client opens. */
  complete?: (params: CompleteParams, token: CancellationToken) => Promise<CompleteResult>;
  /** Unless false, `needsUserDecision` is put to the user, and is thrown only if they decline to choose. */
  askUser?: boolean;
}

export interface Client {
  /** If the daemon dies meanwhile, a request that is safe to repeat is repeated; `session/append` always is. */
  request<M extends Method>(method: M, params: Params<M>, token?: CancellationToken): Promise<Result<M>>;
  onNotification<N extends keyof Notifications>(method: N, listener: (params: Notifications[N]) => void): Disposable;
  /** After `connected`, read again whatever you show: notifications are not replayed. */
  readonly onDidChangeState: Event<ClientState>;
  readonly state: ClientState;
  /** Hangs up, which ends its subscriptions and turn leases. */
  dispose(): void;
}

/** `idle` before the first request, and after `sidecar stop`. */
export type ClientState = "idle" | "connecting" | "connected" | "unavailable";

export interface SidecarError extends Error {
  /**
   * The daemon's reason, or one of the client's: `notInstalled`, `unavailable` (nothing was sent) or
   * `connectionLost` (the request may or may not have been carried out).
   */
  readonly reason: ErrorData["reason"] | "notInstalled" | "unavailable" | "connectionLost";
  readonly data?: ErrorData;
}
