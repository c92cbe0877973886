/** Read-only `sidecar://` documents: the daemon's own, and two that are put together here. */

import * as vscode from "vscode";
import type { ChangedNotice, Client } from "../api";
import { hasReason } from "../client/errors";
import { Coalescer } from "./coalesce";
import type { Following } from "./following";
import { itemHeadings, LANGUAGE } from "./language";

const SCHEME = "sidecar";
const TRANSCRIPT = "transcript.md";
const REQUEST = "request.json";
// The daemon cuts a range at 512 KB, from the end, and the newest messages must not be the ones to go.
const LATEST = { messages: 200, bytes: 400_000 };
const CHANGES_TO_SEGMENTS: readonly ChangedNotice["kind"][] = ["edit", "rewind", "drop", "redact", "delete"];

function uriOf(sessionId: string, name: string): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, authority: "session", path: `/${sessionId}/${name}` });
}

export const uris = {
  transcript: (sessionId: string) => uriOf(sessionId, TRANSCRIPT),
  request: (sessionId: string) => uriOf(sessionId, REQUEST),
  segment: (sessionId: string, number: number) => uriOf(sessionId, `segment/${number}.md`),
  items: (sessionId: string, first: number, last: number) => uriOf(sessionId, `items/${first}-${last}.md`),
};

export function sessionOf(uri: vscode.Uri | undefined): string | undefined {
  return uri?.scheme === SCHEME ? uri.path.split("/")[1] : undefined;
}

export async function showDocument(uri: vscode.Uri): Promise<vscode.TextEditor> {
  return vscode.window.showTextDocument(await withLanguage(await vscode.workspace.openTextDocument(uri)));
}

/** Puts the cursor on `query` within an item, or else on the item's heading. */
export function revealItem(editor: vscode.TextEditor, itemId: number, query = ""): void {
  const { document } = editor;
  const heading = itemHeadings(document).find((each) => each.itemId === itemId);
  if (!heading) return;
  const body = new vscode.Range(heading.range.start.translate(1), heading.range.end);
  const words = query.match(/\S+/g)?.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")) ?? [];
  const text = document.getText(body);
  const found = words.length ? [words.join("\\s+"), ...words].map((each) => new RegExp(each, "i").exec(text)) : [];
  const match = found.find(Boolean);
  const start = match ? document.offsetAt(body.start) + match.index : document.offsetAt(heading.range.start);
  const end = start + (match?.[0].length ?? 0);
  editor.selection = new vscode.Selection(document.positionAt(start), document.positionAt(end));
  editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenter);
}

/** Not Markdown or JSON, whose extensions would look for links, commands among them, in what was stored. */
async function withLanguage(document: vscode.TextDocument): Promise<vscode.TextDocument> {
  const language = document.uri.path.endsWith(REQUEST) ? "sidecar-json" : LANGUAGE;
  if (document.uri.scheme !== SCHEME || document.languageId === language) return document;
  return vscode.languages.setTextDocumentLanguage(document, language);
}

export function provideDocuments(client: Client, following: Following): vscode.Disposable {
  const changes = new vscode.EventEmitter<vscode.Uri>();
  const stale = new Coalescer<vscode.TextDocument>((document) => changes.fire(document.uri));
  const refresh = (sessionId: string | undefined, segmentsToo: boolean) => {
    for (const document of vscode.workspace.textDocuments) {
      const { uri } = document;
      const isSegment = uri.path.split("/")[2] === "segment";
      if (sessionId && sessionOf(uri) === sessionId && (segmentsToo || !isSegment)) stale.add(document);
    }
  };
  let followed = following.sessionId;
  return vscode.Disposable.from(
    changes,
    stale,
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: changes.event,
      provideTextDocumentContent: (uri, token) => contentOrNotice(client, uri, token),
    }),
    vscode.workspace.onDidOpenTextDocument(withLanguage),
    client.onNotification("session/changed", ({ sessionId, kind }) => {
      if (kind !== "turn") refresh(sessionId, CHANGES_TO_SEGMENTS.includes(kind));
    }),
    client.onDidChangeState((state) => {
      if (state === "connected") refresh(followed, true);
    }),
    following.onDidChange(() => {
      if (followed !== following.sessionId) refresh((followed = following.sessionId), true);
    }),
  );
}

/** A failed refresh would leave the old text on show, although it was deleted or rewound. */
async function contentOrNotice(client: Client, uri: vscode.Uri, token: vscode.CancellationToken): Promise<string> {
  try {
    return await content(client, uri, token);
  } catch (error) {
    if (hasReason(error, "unknownSession") || hasReason(error, "invalidParams")) return `${error.message}\n`;
    throw error;
  }
}

async function content(client: Client, uri: vscode.Uri, token: vscode.CancellationToken): Promise<string> {
  const [, sessionId = "", name] = uri.path.split("/");
  if (name === REQUEST) {
    const { usage, system, messages } = await client.request("context/preview", { sessionId }, token);
    return JSON.stringify({ usage, system, messages }, null, 2) + "\n";
  }
  const source = name === TRANSCRIPT ? await latestItems(client, sessionId, token) : uri;
  return (await client.request("workspace/textDocumentContent", { uri: source.toString() }, token)).text;
}

async function latestItems(client: Client, sessionId: string, token: vscode.CancellationToken): Promise<vscode.Uri> {
  const page = await client.request("transcript/read", { sessionId, newestFirst: true, limit: LATEST.messages }, token);
  let room = LATEST.bytes;
  const fitting = page.itemIds.filter((_, n) => (room -= Buffer.byteLength(JSON.stringify(page.messages[n]))) >= 0);
  const last = page.itemIds[0] ?? 1;
  return uris.items(sessionId, fitting.at(-1) ?? last, last);
}
