import * as vscode from "vscode";
import type { Client, SessionRow, StatusResult, UsageNotice } from "../api";
import { hasReason } from "../client/errors";
import { workspaceTest } from "../settings";
import { Coalescer } from "./coalesce";
import { inform } from "./messages";
import type { Sessions } from "./sessions";
import { quoted } from "./text";

const REMEMBERED = "followed";

export interface Followed {
  readonly session: StatusResult;
  readonly usage: Omit<UsageNotice, "sessionId" | "revision">;
}

/** The session that this window shows in its status bar. */
export class Following implements vscode.Disposable {
  current: Followed | undefined;
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  private readonly subscriptions: vscode.Disposable;
  private switching: Promise<unknown> = Promise.resolve();
  private isAwaited: ((session: SessionRow) => boolean) | undefined;
  private readonly stale = new Coalescer<undefined>(() => this.reload("figures"));

  constructor(
    private readonly client: Client,
    private readonly sessions: Sessions,
    private readonly memory: vscode.Memento,
  ) {
    this.subscriptions = vscode.Disposable.from(
      this.changes,
      this.stale,
      sessions.onDidCreate((session) => this.consider(session)),
      client.onNotification("session/usage", (usage) => {
        if (this.current?.session.sessionId !== usage.sessionId) return;
        this.show({ ...this.current, usage });
        this.stale.add(undefined);
      }),
      client.onNotification("session/changed", ({ sessionId, kind }) => {
        if (sessionId === this.sessionId && kind !== "turn") this.stale.add(undefined);
      }),
      client.onDidChangeState((state) => {
        if (state === "connected") this.reload("all");
      }),
    );
  }

  get sessionId(): string | undefined {
    return this.current?.session.sessionId;
  }

  follow(sessionId: string): Promise<void> {
    this.isAwaited = undefined;
    return this.inOrder(() => this.switchTo(sessionId));
  }

  /** Follows the next new session that passes the test, such as that of an agent which the user has just started. */
  async followNext(isAwaited: (session: SessionRow) => boolean): Promise<void> {
    await this.sessions.all(); // Connects, if the window has not yet.
    this.isAwaited = isAwaited;
  }

  /** Goes back to the session that this workspace last followed or, failing that, to its newest. */
  resume(): Promise<void> {
    return this.inOrder(async () => {
      const remembered = this.memory.get<string>(REMEMBERED);
      if (remembered && !this.current) await this.switchTo(remembered).catch(ignoreDeleted);
      const newest = (await this.sessions.all()).find(startedHere());
      if (newest && !this.current) await this.switchTo(newest.sessionId);
    });
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private consider(session: SessionRow): void {
    const isAwaited = this.isAwaited?.(session);
    if (isAwaited) this.isAwaited = undefined;
    this.inOrder(async () => {
      if (isAwaited || (!this.current && startedHere()(session))) await this.switchTo(session.sessionId);
    }).catch(() => undefined);
  }

  private async switchTo(sessionId: string): Promise<void> {
    const previous = this.sessionId;
    if (previous === sessionId) return;
    await this.client.request("session/watch", { sessionId });
    await this.load(sessionId);
    await this.memory.update(REMEMBERED, sessionId);
    if (previous) await this.client.request("session/close", { sessionId: previous }).catch(ignoreDeleted);
  }

  private async load(sessionId: string): Promise<void> {
    const session = await this.client.request("session/status", { sessionId });
    const work = session.compacting && (session.compacting.status === "prefire" ? "prefire" : "in_progress");
    this.show({ session, usage: { ...session.usage, compacting: work } });
  }

  /** While the connection lasts, the usage comes from notifications, which also carry warnings. */
  private reload(what: "all" | "figures"): void {
    void this.inOrder(async () => {
      const before = this.current?.session;
      if (!before || this.client.state !== "connected") return;
      try {
        if (what === "all") {
          await this.load(before.sessionId);
          return;
        }
        const session = await this.client.request("session/status", { sessionId: before.sessionId });
        if (this.current) this.show({ ...this.current, session });
      } catch (error) {
        if (!hasReason(error, "unknownSession")) return;
        this.show(undefined);
        inform(`${quoted(before)} was deleted.`);
      }
    });
  }

  /** So that a slow answer about one session cannot land after the user has moved on to another. */
  private inOrder(work: () => Promise<void>): Promise<void> {
    const done = this.switching.then(work);
    this.switching = done.catch(() => undefined);
    return done;
  }

  private show(followed: Followed | undefined): void {
    this.current = followed;
    this.changes.fire();
  }
}

/** Returns a test for whether a session is a main agent's, in this workspace. */
export function startedHere(): (session: SessionRow) => boolean {
  const isHere = workspaceTest();
  return ({ workspace, parentId }) => !parentId && isHere(workspace);
}

function ignoreDeleted(error: unknown): void {
  if (!hasReason(error, "unknownSession")) throw error;
}
