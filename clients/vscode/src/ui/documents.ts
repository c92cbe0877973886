/** Read-only `sidecar://` documents: the daemon's own, and the request as JSON. */

import * as vscode from "vscode";
import type { Client } from "../api";
import { hasReason, Outdated } from "../client/errors";
import { Coalescer } from "./coalesce";
import { itemSections } from "./outline";
import type { Sessions } from "./sessions";

export const LANGUAGE = "sidecar";
const SCHEME = "sidecar";
const TRANSCRIPT = "transcript.md";
const REQUEST_JSON = "request.json";
const LEAVING_SEGMENTS_ALONE = ["append", "pin", "rewrite", "configure"];

function uriOf(sessionId: string, name: string): vscode.Uri {
  return vscode.Uri.from({ scheme: SCHEME, authority: "session", path: `/${sessionId}/${name}` });
}

export const uris = {
  transcript: (sessionId: string) => uriOf(sessionId, TRANSCRIPT),
  request: (sessionId: string) => uriOf(sessionId, "request.md"),
  requestJson: (sessionId: string) => uriOf(sessionId, REQUEST_JSON),
  segment: (sessionId: string, number: number) => uriOf(sessionId, `segment/${number}.md`),
  item: (sessionId: string, itemId: number) => uriOf(sessionId, `item/${itemId}.md`),
  items: (sessionId: string, first: number, last: number) => uriOf(sessionId, `items/${first}-${last}.md`),
};

export function sessionOf(uri: vscode.Uri | undefined): string | undefined {
  return uri?.scheme === SCHEME ? uri.path.split("/")[1] : undefined;
}

export async function showDocument(uri: vscode.Uri): Promise<vscode.TextEditor> {
  return vscode.window.showTextDocument(await withLanguage(await vscode.workspace.openTextDocument(uri)));
}

/** Shows a document with the cursor on its last item. */
export async function showEnd(uri: vscode.Uri): Promise<void> {
  const editor = await showDocument(uri);
  revealItem(editor, itemSections(editor.document).at(-1)?.itemId ?? 0);
}

/** Selects the first of `phrases` that an item holds, or else puts the cursor on its heading. */
export function revealItem(editor: vscode.TextEditor, itemId: number, phrases: string[] = []): void {
  const { document } = editor;
  const section = itemSections(document).find((each) => each.itemId === itemId);
  if (!section) return;
  const body = new vscode.Range(section.range.start.translate(1), section.range.end);
  // A label such as "Result of call" comes first, and is not the item's own text.
  const text = document
    .getText(body)
    .replace(/^\s*(?:Result of|Error from) call .*/, (label) => " ".repeat(label.length));
  const match = phrases.map((phrase) => patternOf(phrase).exec(text)).find((each) => each?.[0]);
  const start = match ? document.offsetAt(body.start) + match.index : document.offsetAt(section.range.start);
  const end = start + (match?.[0].length ?? 0);
  editor.selection = new vscode.Selection(document.positionAt(start), document.positionAt(end));
  editor.revealRange(editor.selection, vscode.TextEditorRevealType.InCenter);
}

function patternOf(phrase: string): RegExp {
  const literal = phrase.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(literal.replace(/\s+/g, "\\s+"), "i");
}

/** Not Markdown or JSON, whose extensions would look for links, commands among them, in what was stored. */
async function withLanguage(document: vscode.TextDocument): Promise<vscode.TextDocument> {
  const language = document.uri.path.endsWith(REQUEST_JSON) ? "sidecar-json" : LANGUAGE;
  if (document.uri.scheme !== SCHEME || document.languageId === language) return document;
  return vscode.languages.setTextDocumentLanguage(document, language);
}

/** Keeps every open document current, whether or not its session is followed. */
export function provideDocuments(client: Client, sessions: Sessions): vscode.Disposable {
  const changes = new vscode.EventEmitter<vscode.Uri>();
  const stale = new Coalescer<vscode.TextDocument>((document) => {
    if (client.state === "connected") changes.fire(document.uri);
  });
  return vscode.Disposable.from(
    changes,
    stale,
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: changes.event,
      // A failed refresh would leave the old text on show, although it was deleted or rewound.
      provideTextDocumentContent: (uri, token) =>
        content(client, uri, token).catch((error: unknown) => {
          if (hasReason(error, "invalidParams")) return `${(sessions.isOutdated ? new Outdated() : error).message}\n`;
          if (hasReason(error, "unknownSession")) return `${error.message}\n`;
          throw error;
        }),
    }),
    vscode.workspace.onDidOpenTextDocument(withLanguage),
    sessions.onDidChange((change) => {
      for (const document of vscode.workspace.textDocuments) {
        const sessionId = sessionOf(document.uri);
        if (!sessionId || (change && change.sessionId !== sessionId)) continue;
        const isSegment = document.uri.path.split("/")[2] === "segment";
        if (!isSegment || !LEAVING_SEGMENTS_ALONE.includes(change?.kind ?? "")) stale.add(document);
      }
    }),
  );
}

async function content(client: Client, uri: vscode.Uri, token: vscode.CancellationToken): Promise<string> {
  const [, sessionId = "", name] = uri.path.split("/");
  if (name === REQUEST_JSON) {
    const { usage, system, messages } = await client.request("context/preview", { sessionId }, token);
    return JSON.stringify({ usage, system, messages }, null, 2) + "\n";
  }
  const source = name === TRANSCRIPT ? uriOf(sessionId, "latest.md") : uri;
  return (await client.request("workspace/textDocumentContent", { uri: source.toString() }, token)).text;
}
