import * as vscode from "vscode";
import type { Client, ListedNotice, SessionRow, Unreadable } from "../api";
import { Outdated } from "../client/errors";
import { settings, workspaceTest } from "../settings";

/** What changed in which session. Undefined means that anything may have. */
export type Change = Pick<ListedNotice, "sessionId" | "kind"> | undefined;

/** Every stored session, kept current by the daemon's notifications. */
export class Sessions implements vscode.Disposable {
  unreadable: Unreadable[] = [];
  /** An older daemon tells only of the followed session, and lacks the newer documents. */
  isOutdated = false;
  private readonly changes = new vscode.EventEmitter<Change>();
  readonly onDidChange = this.changes.event;
  private readonly creations = new vscode.EventEmitter<SessionRow>();
  readonly onDidCreate = this.creations.event;
  private readonly subscriptions: vscode.Disposable;
  private rows = new Map<string, SessionRow>();
  private loading: Promise<void> | undefined;
  private wasLoaded = false;

  constructor(private readonly client: Client) {
    const reloadQuietly = () => void this.reload().catch(() => undefined);
    this.subscriptions = vscode.Disposable.from(
      this.changes,
      this.creations,
      // Until there is a session, the first steps have the whole side bar.
      this.onDidChange(() => vscode.commands.executeCommand("setContext", "sidecar.hasSessions", this.rows.size > 0)),
      client.onNotification("session/listed", (notice) => {
        // After any list under way, whose pages may be older than this.
        const apply = () => this.apply(notice);
        void Promise.resolve(this.loading).then(apply, apply);
      }),
      client.onNotification("session/changed", ({ kind }) => {
        if (this.isOutdated && kind !== "turn") reloadQuietly();
      }),
      client.onDidChangeState((state) => {
        if (state === "connected") reloadQuietly();
      }),
    );
  }

  get(sessionId: string | undefined): SessionRow | undefined {
    return sessionId ? this.rows.get(sessionId) : undefined;
  }

  /** The most recently changed first. */
  async all(): Promise<SessionRow[]> {
    if (!this.wasLoaded || this.client.state !== "connected") await this.reload();
    return [...this.rows.values()].sort((a, b) => b.updatedAt - a.updatedAt);
  }

  /** Those that `sidecar.sessionsShown` lets through. */
  async shown(): Promise<SessionRow[]> {
    const isHere = workspaceTest();
    const all = await this.all();
    return settings.showsAllSessions() ? all : all.filter(({ workspace }) => isHere(workspace));
  }

  reload(): Promise<void> {
    return (this.loading ??= this.load().finally(() => (this.loading = undefined)));
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private async load(): Promise<void> {
    this.isOutdated = await this.client.request("session/watchList", {}).then(
      () => false,
      (error: unknown) => error instanceof Outdated || Promise.reject(error as Error),
    );
    let page = await this.client.request("session/list", {});
    const { sessions, unreadable = [] } = page;
    while (page.nextCursor) {
      page = await this.client.request("session/list", { cursor: page.nextCursor });
      sessions.push(...page.sessions);
    }
    // These began while the window was not connected, or during the list.
    const created = this.wasLoaded ? sessions.filter(({ sessionId }) => !this.rows.has(sessionId)) : [];
    this.rows = new Map(sessions.map((row) => [row.sessionId, row]));
    this.unreadable = unreadable;
    this.wasLoaded = true;
    this.changes.fire(undefined);
    for (const row of created) this.creations.fire(row);
  }

  private apply({ sessionId, kind, row }: ListedNotice): void {
    if (row) this.rows.set(sessionId, row);
    else this.rows.delete(sessionId);
    this.changes.fire({ sessionId, kind });
    if (row && kind === "create") this.creations.fire(row);
  }
}
