import { EventEmitter } from "node:events";
import * as vscode from "vscode";
import { ShowMessageNotification } from "vscode-languageclient/node";
import type { Client, ClientOptions, ClientState, Method, Notifications, Params, Result, SessionParams } from "../api";
import { askHowToGoOn, showWarning } from "../ui/messages";
import { Failure, hasReason, messageOf } from "./errors";
import { Link } from "./link";
import { awaitDaemon, startProgram } from "./program";
import { identified, isRepeatable } from "./repeating";
import { Standing } from "./standing";

// A request that kills the daemon every time must not do so for ever.
const MOST_ATTEMPTS = 3;
const RECONNECT_DELAY_MS = { first: 250, longest: 30_000 };
const NOTIFICATIONS = ["session/usage", "session/compaction", "session/changed", "session/listed"] as const;

/** Outlives the daemon: on each new link it opens its sessions and takes its turn leases again. */
export class ReconnectingClient implements Client {
  state: ClientState = "idle";
  private readonly stateChanges = new vscode.EventEmitter<ClientState>();
  readonly onDidChangeState = this.stateChanges.event;

  private readonly notifications = new EventEmitter().setMaxListeners(0);
  private readonly standing = new Standing();
  private readonly watchingPath = vscode.workspace.onDidChangeConfiguration((change) => {
    if (change.affectsConfiguration("sidecar.path") && this.state !== "idle") void this.restart();
  });
  private link: Promise<Link> | undefined;
  private retry: NodeJS.Timeout | undefined;
  private waiting: AbortController | undefined;
  private retryDelay = RECONNECT_DELAY_MS.first;
  private disposed = false;

  constructor(
    private readonly log: vscode.LogOutputChannel,
    private readonly options: ClientOptions = {},
  ) {}

  async request<M extends Method>(method: M, params: Params<M>, token?: vscode.CancellationToken): Promise<Result<M>> {
    try {
      return await this.send(method, identified(method, params), token);
    } catch (error) {
      if (!hasReason(error, "needsUserDecision") || this.options.askUser === false) throw error;
      const { sessionId } = params as SessionParams;
      const choice = await askHowToGoOn(sessionId, error);
      if (!choice) throw error;
      if (method === "context/compact") return this.request(method, { ...params, onFailure: choice.onFailure }, token);
      await this.request("context/compact", { sessionId, onFailure: choice.onFailure }, token);
      return this.request(method, params, token);
    }
  }

  onNotification<N extends keyof Notifications>(
    method: N,
    listener: (params: Notifications[N]) => void,
  ): vscode.Disposable {
    this.notifications.on(method, listener);
    return new vscode.Disposable(() => this.notifications.off(method, listener));
  }

  dispose(): void {
    this.disposed = true;
    clearTimeout(this.retry);
    this.waiting?.abort();
    this.watchingPath.dispose();
    this.stateChanges.dispose();
    void this.hangUp();
  }

  private async send<M extends Method>(method: M, params: Params<M>, token?: vscode.CancellationToken) {
    this.standing.release(method, params);
    for (let attempt = 1; ; attempt++) {
      try {
        const result = await (await this.connected()).call(method, params, token);
        this.standing.hold(method, params);
        return result;
      } catch (error) {
        if (!hasReason(error, "connectionLost") || !isRepeatable(method) || attempt === MOST_ATTEMPTS) throw error;
      }
    }
  }

  private connected(): Promise<Link> {
    if (this.disposed) return Promise.reject(new Failure("unavailable", "This client was disposed."));
    return (this.link ??= this.connect());
  }

  private async connect(): Promise<Link> {
    clearTimeout(this.retry);
    this.waiting?.abort();
    this.setState("connecting");
    try {
      const link = new Link(await startProgram("connect"), this.log, this.options.complete);
      link.onNotification(ShowMessageNotification.type, ({ message }) => showWarning(message));
      for (const method of NOTIFICATIONS) {
        link.onNotification(method, (params: unknown) => void this.notifications.emit(method, params));
      }
      await link.open();
      await this.resume(link);
      void link.ended.then(() => (link.wasStopped ? this.rest() : this.lost("connecting")));
      this.retryDelay = RECONNECT_DELAY_MS.first;
      this.setState("connected");
      return link;
    } catch (error) {
      this.log.error(messageOf(error));
      this.lost("unavailable");
      throw error;
    }
  }

  /** A session may have been deleted meanwhile, or its lease taken. The next request to it says so. */
  private async resume(link: Link): Promise<void> {
    for (const [method, params] of this.standing.requests()) {
      try {
        await link.call(method, params);
      } catch (error) {
        if (hasReason(error, "connectionLost")) throw error;
        this.log.warn(`Could not repeat ${method} for ${JSON.stringify(params)}: ${messageOf(error)}`);
        this.standing.release(method === "turn/begin" ? "turn/end" : "session/close", params);
      }
    }
  }

  private lost(state: ClientState): void {
    this.link = undefined;
    if (this.disposed) return;
    this.setState(state);
    this.retry = setTimeout(() => void this.connected().catch(() => undefined), this.retryDelay);
    this.retryDelay = Math.min(this.retryDelay * 2, RECONNECT_DELAY_MS.longest);
  }

  /** After `sidecar stop`, only a request starts the daemon again. If something else does, this client joins it. */
  private rest(): void {
    this.link = undefined;
    if (this.disposed) return;
    this.waiting = new AbortController();
    awaitDaemon(this.waiting.signal)
      .then(() => this.connected())
      .catch(() => undefined);
    this.setState("idle");
  }

  private async restart(): Promise<void> {
    await this.hangUp();
    await this.connected().catch(() => undefined);
  }

  private async hangUp(): Promise<void> {
    const link = await this.link?.catch(() => undefined);
    await link?.close();
  }

  private setState(state: ClientState): void {
    if (state === this.state) return;
    this.state = state;
    this.stateChanges.fire(state);
  }
}
