/** The Context view. It asks the daemon, and `webview/page.ts` draws the answers. */

import * as vscode from "vscode";
import type { Client } from "../api";
import { messageOf } from "../client/errors";
import type { Action, Shown, State, Unfolded } from "../webview/state";
import { Coalescer } from "./coalesce";
import type { Sessions } from "./sessions";
import type { Subject } from "./subject";
import { counted, joined, nameOf } from "./text";

const VIEW = "sidecar.context";
const NO_SESSION = "Follow a session, or open one of its documents, to see what fills its window.";

export class ContextView implements vscode.WebviewViewProvider, vscode.Disposable {
  private view: vscode.WebviewView | undefined;
  private sessionId: string | undefined;
  private unfolded: Unfolded = {};
  /** Answers for which the daemon reads the log. An append changes none of them. */
  private readonly answers = new Map<string, Promise<unknown>>();
  private drawing: "no" | "yes" | "again" = "no";
  private readonly stale = new Coalescer<undefined>(() => {
    this.turnToSubject();
    if (this.client.state !== "idle") void this.draw();
  });
  private readonly subscriptions: vscode.Disposable;

  constructor(
    private readonly client: Client,
    sessions: Sessions,
    private readonly subject: Subject,
    private readonly root: vscode.Uri,
  ) {
    this.sessionId = subject.sessionId;
    this.subscriptions = vscode.Disposable.from(
      this.stale,
      vscode.window.registerWebviewViewProvider(VIEW, this),
      // Not at once: between two editors there is a moment with none.
      subject.onDidChange(() => this.stale.add(undefined)),
      sessions.onDidChange((change) => {
        if (change && change.sessionId !== this.sessionId) return;
        if (change?.kind !== "append") this.answers.clear();
        this.stale.add(undefined);
      }),
      client.onNotification("session/usage", ({ sessionId }) => {
        if (sessionId === this.sessionId) this.stale.add(undefined);
      }),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.webview.options = { enableScripts: true, localResourceRoots: [this.root] };
    view.webview.html = pageFor(view.webview, this.root);
    view.onDidDispose(() => (this.view = undefined));
    view.webview.onDidReceiveMessage((action: Action) => {
      if ("command" in action) return vscode.commands.executeCommand(`sidecar.${action.command}`, action.source);
      this.unfolded = { ...this.unfolded, ...action.unfold };
      return this.draw();
    });
  }

  /** Brings the view to the front, with an item explained if one is given. */
  async reveal(itemId?: number): Promise<void> {
    this.turnToSubject();
    if (itemId) this.unfolded = { ...this.unfolded, item: { itemId } };
    await vscode.commands.executeCommand(`${VIEW}.focus`);
    await this.draw();
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private turnToSubject(): void {
    const { sessionId } = this.subject;
    if (sessionId === this.sessionId) return;
    this.sessionId = sessionId;
    this.unfolded = {};
    this.answers.clear();
  }

  /** One at a time, so that a slow daemon is not asked faster than it answers. */
  private async draw(): Promise<void> {
    const isBusy = this.drawing !== "no";
    this.drawing = "again";
    if (isBusy) return;
    while (this.drawing === "again" && this.view?.visible) {
      this.drawing = "yes";
      const { sessionId } = this;
      const state: State = sessionId
        ? await this.read(sessionId).catch((error: unknown) => ({ notice: messageOf(error) }))
        : { notice: NO_SESSION };
      if (sessionId === this.sessionId) void this.view.webview.postMessage(state);
    }
    this.drawing = "no";
  }

  private async read(sessionId: string): Promise<Shown> {
    const { client, unfolded } = this;
    const [session, overview] = await Promise.all([
      client.request("session/status", { sessionId }),
      client.request("context/overview", { sessionId }),
    ]);
    const remembered = <T>(name: string, ask: () => Promise<T>): Promise<T> => {
      const key = [sessionId, session.compactions, name].join();
      if (!this.answers.has(key)) this.answers.set(key, ask());
      return this.answers.get(key) as Promise<T>;
    };
    const { compactions } = await remembered("list", () => client.request("compaction/list", { sessionId }));
    const number = Math.min(unfolded.compaction ?? Infinity, compactions.length);
    const itemId = unfolded.item?.itemId;
    return {
      sessionId,
      name: nameOf(session, 120),
      about: joined(session.agent, session.model.name, counted(session.turns, "turn")),
      isFollowed: this.subject.isFollowed,
      isCompacting: Boolean(session.compacting),
      overview,
      pins: session.pins,
      compactions,
      unfolded,
      handover: number
        ? await remembered(`handover ${number}`, () => client.request("compaction/handover", { sessionId, number }))
        : undefined,
      explained: itemId
        ? await remembered(`item ${itemId}`, () => client.request("session/explain", { sessionId, itemId }))
        : undefined,
    };
  }
}

/** The page holds no stored text, and may load nothing but the extension's own script and styles. */
function pageFor(webview: vscode.Webview, root: vscode.Uri): string {
  const address = (path: string) => webview.asWebviewUri(vscode.Uri.joinPath(root, path)).toString();
  const policy = `default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}`;
  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8" />
    <meta http-equiv="Content-Security-Policy" content="${policy}" />
    <link rel="stylesheet" href="${address("media/context.css")}" />
  </head>
  <body><main></main><script src="${address("dist/page.js")}"></script></body>
</html>`;
}
