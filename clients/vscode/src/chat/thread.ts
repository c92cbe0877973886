/** Ties a chat in the view to its session. The view remembers only what it showed; the session holds the rest. */

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Client } from "../api";
import { offerLostPins } from "../ui/pins";

/** Kept as the `metadata` of each reply. */
export interface Thread {
  sessionId: string;
  chatId: string;
  /** The latest of the user's messages that the view showed then. */
  lastItem: number;
}

/** Kept as the `meta` of each of the user's messages. */
interface Place {
  chatId: string;
  position: number;
}

export function newThread(sessionId: string): Thread {
  return { sessionId, chatId: randomUUID(), lastItem: 0 };
}

export function threadOf({ history }: vscode.ChatContext): Thread | undefined {
  return history
    .map((turn) => (turn instanceof vscode.ChatResponseTurn ? (turn.result.metadata as Thread | undefined) : undefined))
    .findLast((metadata) => metadata?.sessionId);
}

/** Appends the user's message. If they edited or retried an earlier one, the session first goes back to there. */
export async function appendPrompt(client: Client, thread: Thread, context: vscode.ChatContext, content: string) {
  const { sessionId, chatId, lastItem } = thread;
  const place: Place = { chatId, position: context.history.length };
  const later = await client.request("transcript/read", { sessionId, fromItem: lastItem + 1 });
  const undone = later.info.findIndex(({ meta }) => {
    const other = meta as Partial<Place> | undefined;
    return other?.chatId === chatId && Number(other.position) >= place.position;
  });
  if (undone >= 0) {
    const { pins } = await client.request("session/status", { sessionId });
    await client.request("session/rewind", { sessionId, beforeItem: later.itemIds[undone] });
    await offerLostPins(client, sessionId, pins);
  }
  const messages = [{ role: "user", content }];
  const { itemIds } = await client.request("session/append", { sessionId, messages, info: [{ meta: place }] });
  return { ...thread, lastItem: itemIds[0] ?? lastItem };
}

/** The prompt, and the text of the files and selections attached to it. */
export async function promptOf({ prompt, references }: vscode.ChatRequest): Promise<string> {
  const attachments = references.map(async ({ id, value }) => {
    const { uri, range } = value instanceof vscode.Location ? value : { uri: value, range: undefined };
    if (!(uri instanceof vscode.Uri)) return typeof value === "string" ? value : "";
    // VS Code attaches the active editor unasked, which would bring a compacted segment straight back.
    if (id.startsWith("vscode.implicit") && uri.scheme === "sidecar") return "";
    const text = await vscode.workspace.openTextDocument(uri).then(
      (document) => document.getText(range),
      () => "(not a text file)",
    );
    return `Attached: ${vscode.workspace.asRelativePath(uri)}\n${text}`;
  });
  return [prompt, ...(await Promise.all(attachments))].filter(Boolean).join("\n\n");
}
