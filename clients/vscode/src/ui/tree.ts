import * as vscode from "vscode";
import type { Client, Pin, SessionRow } from "../api";
import { messageOf } from "../client/errors";
import { Coalescer } from "./coalesce";
import { uris } from "./documents";
import type { Following } from "./following";
import { type Caption, pinCaption, segmentCaption, sessionCaption } from "./listing";
import type { Sessions } from "./sessions";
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

export function showTree(client: Client, sessions: Sessions, following: Following): vscode.Disposable {
  const changes = new vscode.EventEmitter<undefined>();
  // Drawing the tree asks the daemon, and must not start one that was stopped.
  const stale = new Coalescer<undefined>(() => {
    if (client.state !== "idle") changes.fire(undefined);
  });
  const refresh = () => stale.add(undefined);
  const children = async (parent?: string): Promise<Row[]> => {
    const family = new Family(await sessions.shown());
    const unfolded = family.lineOf(following.sessionId);
    const rows = family
      .childrenOf(parent)
      .map((each) => sessionRow(each, each.sessionId === following.sessionId, unfolded.has(each.sessionId)));
    if (parent) return [...(await contents(client, parent)), ...rows];
    return [...rows, ...sessions.unreadable.map(({ sessionId, problem }) => problemRow(sessionId, problem))];
  };
  const view = vscode.window.createTreeView<Row>("sidecar.sessions", {
    treeDataProvider: {
      onDidChangeTreeData: changes.event,
      getTreeItem: (row) => row,
      getChildren: async (parent) => {
        // With no rows, the view shows its advice.
        if (client.state === "unavailable") return [];
        return children(parent?.sessionId).catch((error: unknown) => [problemRow("Cannot be read", messageOf(error))]);
      },
    },
  });
  let followed = following.sessionId;
  return vscode.Disposable.from(
    changes,
    stale,
    view,
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("sidecar.sessionsShown")) refresh();
    }),
    sessions.onDidChange(refresh),
    following.onDidChange(() => {
      if (followed !== following.sessionId) refresh();
      followed = following.sessionId;
    }),
    client.onDidChangeState((state) => {
      if (state !== "connected" && state !== "unavailable") return;
      void vscode.commands.executeCommand("setContext", "sidecar.unavailable", state === "unavailable");
      refresh();
    }),
  );
}

/** Puts forks and subagents under the session that they came from. */
class Family {
  private readonly parents = new Map<string, string>();

  constructor(private readonly sessions: SessionRow[]) {
    const listed = new Set(sessions.map(({ sessionId }) => sessionId));
    for (const { sessionId, forkedFrom, parentId } of sessions) {
      const parent = forkedFrom ?? parentId;
      // A host may name any parent, also one that closes a circle.
      if (parent && listed.has(parent) && !this.lineOf(parent).has(sessionId)) this.parents.set(sessionId, parent);
    }
  }

  childrenOf(parent: string | undefined): SessionRow[] {
    return this.sessions.filter(({ sessionId }) => this.parents.get(sessionId) === parent);
  }

  /** A session and its ancestors. */
  lineOf(sessionId: string | undefined): Set<string> {
    const line = new Set<string>();
    for (let each = sessionId; each; each = this.parents.get(each)) line.add(each);
    return line;
  }
}

function sessionRow(session: SessionRow, isFollowed: boolean, isUnfolded: boolean): Row {
  const { Expanded, Collapsed } = vscode.TreeItemCollapsibleState;
  const icon = session.forkedFrom ? "git-branch" : session.parentId ? "hubot" : "comment-discussion";
  return new Row(isFollowed ? "eye" : icon, sessionCaption(session), {
    // VS Code keeps a known id's state, so the row needs another id to unfold when it comes to be followed.
    id: `${session.sessionId}/${String(isUnfolded)}`,
    sessionId: session.sessionId,
    contextValue: "sidecar.session",
    collapsibleState: isUnfolded ? Expanded : Collapsed,
  });
}

async function contents(client: Client, sessionId: string): Promise<Row[]> {
  const [{ pins }, { segments }] = await Promise.all([
    client.request("session/status", { sessionId }),
    client.request("segment/list", { sessionId }),
  ]);
  return [
    new Row(
      "list-flat",
      { label: "Transcript" },
      opening(uris.transcript(sessionId), "sidecar.openTranscript", { sessionId }),
    ),
    new Row(
      "output",
      { label: "What the model sees" },
      opening(uris.request(sessionId), "sidecar.preview", { sessionId }),
    ),
    ...pins.map((pin) => pinRow(sessionId, pin)),
    ...segments.map((segment) => new Row("archive", segmentCaption(segment), opening(vscode.Uri.parse(segment.uri)))),
  ];
}

function pinRow(sessionId: string, pin: Pin): Row {
  // Without an id, a refresh replaces the row under the pointer, and its button goes.
  const id = JSON.stringify([sessionId, pin.itemId ?? pin.text]);
  return new Row("pinned", pinCaption(pin), { id, sessionId, pin, contextValue: "sidecar.pin" });
}

function opening(uri: vscode.Uri, command = "vscode.open", argument: unknown = uri): Partial<Row> {
  return { id: uri.toString(), command: { title: "Open", command, arguments: [argument] } };
}

function problemRow(label: string, problem: string): Row {
  return new Row("warning", { label, description: inert(problem), detail: inert(problem, 1000) });
}
