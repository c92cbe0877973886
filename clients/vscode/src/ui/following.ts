import * as vscode from "vscode";
import type { Client, SessionRow, UsageNotice } from "../api";
import { hasReason } from "../client/errors";
import { workspacePath } from "../settings";

const REMEMBERED = "followed";

export interface Followed {
  readonly session: SessionRow;
  readonly usage: Omit<UsageNotice, "sessionId" | "revision">;
}

/** The one session that this window shows and acts on. */
export class Following implements vscode.Disposable {
  current: Followed | undefined;
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  private readonly subscriptions: vscode.Disposable;
  private switching: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: Client,
    private readonly memory: vscode.Memento,
  ) {
    this.subscriptions = vscode.Disposable.from(
      this.changes,
      client.onNotification("session/usage", (usage) => {
        if (this.current?.session.sessionId === usage.sessionId) this.show({ ...this.current, usage });
      }),
      client.onNotification("session/changed", ({ sessionId, kind }) => {
        if (sessionId === this.sessionId && ["configure", "redact", "delete"].includes(kind)) this.reload();
      }),
      client.onDidChangeState((state) => {
        if (state === "connected") this.reload();
      }),
    );
  }

  get sessionId(): string | undefined {
    return this.current?.session.sessionId;
  }

  follow(sessionId: string): Promise<void> {
    return this.inOrder(() => this.switchTo(sessionId));
  }

  /** Goes back to the session that this workspace last followed or, failing that, to its newest. */
  resume(): Promise<void> {
    return this.inOrder(async () => {
      const remembered = this.memory.get<string>(REMEMBERED);
      const workspace = workspacePath();
      if (remembered && !this.current) await this.switchTo(remembered).catch(ignoreDeleted);
      if (this.current || !workspace) return;
      const [newest] = (await this.client.request("session/list", { workspace })).sessions;
      if (newest) await this.switchTo(newest.sessionId);
    });
  }

  dispose(): void {
    this.subscriptions.dispose();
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

  private reload(): void {
    this.inOrder(async () => {
      if (this.sessionId) await this.load(this.sessionId);
    }).catch((error: unknown) => {
      if (hasReason(error, "unknownSession")) this.show(undefined);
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

function ignoreDeleted(error: unknown): void {
  if (!hasReason(error, "unknownSession")) throw error;
}
