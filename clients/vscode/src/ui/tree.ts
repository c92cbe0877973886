import * as vscode from "vscode";
import type { Client, Pin, SessionRow, Unreadable } from "../api";
import { messageOf } from "../client/errors";
import { Coalescer } from "./coalesce";
import { uris } from "./documents";
import type { Following } from "./following";
import { type Caption, listSessions, pinCaption, segmentCaption, sessionCaption } from "./listing";
import { inert } from "./text";

/** A row of the tree. The commands in its menu get it as their argument. */
export class Row extends vscode.TreeItem {
  sessionId?: string;
  pin?: Pin;

  constructor(icon: string, caption: Pick<Caption, "label"> & Partial<Caption>, fields: Partial<Row> = {}) {
    super(caption.label);
    this.iconPath = new vscode.ThemeIcon(icon);
    this.description = caption.description;
    this.tooltip = caption.detail;
    Object.assign(this, fields);
  }
}

export function showTree(client: Client, following: Following): vscode.Disposable {
  const changes = new vscode.EventEmitter<undefined>();
  const stale = new Coalescer<undefined>(() => changes.fire(undefined));
  const refresh = () => stale.add(undefined);
  const view = vscode.window.createTreeView<Row>("sidecar.sessions", {
    treeDataProvider: {
      onDidChangeTreeData: changes.event,
      getTreeItem: (row) => row,
      getChildren: (parent) =>
        (parent?.sessionId ? contents(client, parent.sessionId) : sessions(client, following)).catch(
          (error: unknown) => [problemRow("Cannot be read", messageOf(error))],
        ),
    },
  });
  // The daemon tells a window only of the session that it follows, so the others are read when the user looks.
  return vscode.Disposable.from(
    changes,
    stale,
    view,
    view.onDidChangeVisibility(refresh),
    vscode.window.onDidChangeWindowState(({ focused }) => {
      if (focused) refresh();
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("sidecar.sessionsShown")) refresh();
    }),
    vscode.commands.registerCommand("sidecar.refresh", refresh),
    following.onDidChange(refresh),
    client.onNotification("session/changed", refresh),
    client.onDidChangeState((state) => {
      if (state === "connected") refresh();
    }),
  );
}

async function sessions(client: Client, following: Following): Promise<Row[]> {
  const { sessions, unreadable } = await listSessions(client);
  return [
    ...sessions.map((session) => sessionRow(session, session.sessionId === following.sessionId)),
    ...unreadable.map(({ sessionId, problem }: Unreadable) => problemRow(sessionId, problem)),
  ];
}

function sessionRow(session: SessionRow, isFollowed: boolean): Row {
  const { Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
  return new Row(isFollowed ? "eye" : "comment-discussion", sessionCaption(session), {
    // VS Code keeps a known id's state, so the row needs another id to unfold when it comes to be followed.
    id: `${session.sessionId}/${String(isFollowed)}`,
    sessionId: session.sessionId,
    contextValue: "sidecar.session",
    collapsibleState: isFollowed ? Expanded : Collapsed,
  });
}

async function contents(client: Client, sessionId: string): Promise<Row[]> {
  const [{ pins }, { segments }] = await Promise.all([
    client.request("session/status", { sessionId }),
    client.request("segment/list", { sessionId }),
  ]);
  return [
    new Row("list-flat", { label: "Transcript" }, opening(uris.transcript(sessionId))),
    new Row("json", { label: "What the model sees" }, opening(uris.request(sessionId))),
    ...pins.map((pin) => pinRow(sessionId, pin)),
    ...segments.map((segment) => new Row("archive", segmentCaption(segment), opening(vscode.Uri.parse(segment.uri)))),
  ];
}

function pinRow(sessionId: string, pin: Pin): Row {
  // Without an id, a refresh replaces the row under the pointer, and its button goes.
  const id = JSON.stringify([sessionId, pin.itemId ?? pin.text]);
  return new Row("pinned", pinCaption(pin), { id, sessionId, pin, contextValue: "sidecar.pin" });
}

function opening(uri: vscode.Uri): Partial<Row> {
  return { id: uri.toString(), command: { title: "Open", command: "vscode.open", arguments: [uri] } };
}

function problemRow(label: string, problem: string): Row {
  return new Row("warning", { label, description: inert(problem), detail: inert(problem, 1000) });
}
