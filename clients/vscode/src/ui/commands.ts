import * as vscode from "vscode";
import type { Client } from "../api";
import { revealItem, sessionOf, showDocument, uris } from "./documents";
import type { Following } from "./following";
import { itemHeadings } from "./language";
import { listSessions, pinCaption, segmentCaption, sessionCaption } from "./listing";
import { confirm, inform, reportingErrors, showWarning } from "./messages";
import { pick, pickHit, pickTurn } from "./pickers";
import { counted, outcomeOf } from "./text";
import { Row } from "./tree";

interface Target {
  client: Client;
  following: Following;
  sessionId: string;
  /** The row of the tree whose menu ran the command. */
  row?: Row;
}

const ITEMS_AROUND_A_HIT = 10;
const RANGE = /^\s*(\d{1,15})\s*(?:[-–]\s*(\d{1,15})\s*)?$/;
const COMMANDS = {
  openTranscript,
  openRange,
  openSegment,
  preview,
  search,
  compact,
  pin,
  pinItem,
  unpin,
  rewind,
  fork,
  redact,
};
// A secret that is selected in one session's document must not be looked for in another session.
const USING_THE_CURSOR = [pin, pinItem, redact];

/** A command acts on the session whose row or document it was run from, which the window then follows. */
export function registerCommands(client: Client, following: Following): vscode.Disposable {
  const register = (name: string, fallback: () => string | undefined, run?: (target: Target) => Promise<void>) =>
    vscode.commands.registerCommand(`sidecar.${name}`, (source: unknown) =>
      reportingErrors(async () => {
        const row = source instanceof Row ? source : undefined;
        const named = source instanceof vscode.Uri ? sessionOf(source) : row?.sessionId;
        const sessionId = named ?? fallback() ?? (await pickSession(client));
        if (!sessionId) return;
        await following.follow(sessionId);
        await run?.({ client, following, sessionId, row });
      }),
    );
  const followed = () => following.sessionId;
  const onShow = () => sessionOf(vscode.window.activeTextEditor?.document.uri) ?? followed();
  return vscode.Disposable.from(
    register("follow", () => undefined),
    ...Object.entries(COMMANDS).map(([name, run]) =>
      register(name, USING_THE_CURSOR.includes(run) ? onShow : followed, run),
    ),
  );
}

async function pickSession(client: Client): Promise<string | undefined> {
  const { sessions } = await listSessions(client);
  const words = { title: "Follow a session", none: "There are no sessions yet." };
  return (await pick(sessions, sessionCaption, words))?.sessionId;
}

async function openTranscript({ sessionId }: Target): Promise<void> {
  const editor = await showDocument(uris.transcript(sessionId));
  revealItem(editor, itemHeadings(editor.document).at(-1)?.itemId ?? 0);
}

async function openRange({ sessionId }: Target): Promise<void> {
  const answer = await vscode.window.showInputBox({
    title: "Open a range of items",
    placeHolder: "12-40",
    validateInput: (text) => (RANGE.test(text) ? undefined : "Give an item's number, or two with a dash between."),
  });
  const match = RANGE.exec(answer ?? "");
  if (!match) return;
  const ends = [Number(match[1]), Number(match[2] ?? match[1])];
  await showDocument(uris.items(sessionId, Math.min(...ends), Math.max(...ends)));
}

async function openSegment({ client, sessionId }: Target): Promise<void> {
  const { segments } = await client.request("segment/list", { sessionId });
  const words = { title: "Open a segment", none: "This session has no segments yet." };
  const segment = await pick(segments.toReversed(), segmentCaption, words);
  if (segment) await showDocument(vscode.Uri.parse(segment.uri));
}

async function preview({ sessionId }: Target): Promise<void> {
  await showDocument(uris.request(sessionId));
}

async function search({ client, sessionId }: Target): Promise<void> {
  const found = await pickHit(client, sessionId);
  if (!found) return;
  const { itemId } = found.hit;
  const last = itemId + ITEMS_AROUND_A_HIT;
  let uri = uris.items(sessionId, Math.max(itemId - ITEMS_AROUND_A_HIT, 1), last);
  // Large items before the hit can fill the document.
  const headings = itemHeadings(await vscode.workspace.openTextDocument(uri));
  if (!headings.some((heading) => heading.itemId === itemId)) uri = uris.items(sessionId, itemId, last);
  revealItem(await showDocument(uri), itemId, found.query);
}

async function compact({ client, sessionId }: Target): Promise<void> {
  const instructions = await vscode.window.showInputBox({
    title: "Compact the conversation",
    prompt: "What should the summary keep? This may be left empty.",
  });
  if (instructions === undefined) return;
  const record = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: "Compacting the conversation", cancellable: true },
    (_, token) => client.request("context/compact", { sessionId, instructions: instructions || undefined }, token),
  );
  const { segment } = record;
  inform(outcomeOf(record), segment ? { "Open Segment": () => showDocument(uris.segment(sessionId, segment)) } : {});
}

/** An input box has one line, so a selection of several is taken as it is. */
async function askForText(options: vscode.InputBoxOptions): Promise<string | undefined> {
  const editor = vscode.window.activeTextEditor;
  const selected = editor?.document.getText(editor.selection) ?? "";
  if (sessionOf(editor?.document.uri) && selected.includes("\n")) return selected;
  return vscode.window.showInputBox({ ...options, value: selected.includes("\n") ? "" : selected });
}

async function pin({ client, sessionId }: Target): Promise<void> {
  const text = await askForText({ title: "Pin text", prompt: "Every request will hold this, word for word." });
  if (!text) return;
  await client.request("session/pin", { sessionId, text });
  inform("Pinned.");
}

async function pinItem({ client, sessionId }: Target): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const headings = editor && sessionOf(editor.document.uri) === sessionId ? itemHeadings(editor.document) : [];
  const itemId = headings.find(({ range }) => editor && range.contains(editor.selection.active))?.itemId;
  if (!itemId) throw new Error("Put the cursor in an item of a transcript or segment first.");
  await client.request("session/pin", { sessionId, itemId });
  inform(`Pinned item ${itemId}.`);
}

async function unpin({ client, sessionId, row }: Target): Promise<void> {
  const { pins } = await client.request("session/status", { sessionId });
  const chosen = row?.pin ?? (await pick(pins, pinCaption, { title: "Unpin", none: "Nothing is pinned." }));
  if (!chosen) return;
  const which = chosen.itemId ? { itemId: chosen.itemId } : { text: chosen.text };
  await client.request("session/unpin", { sessionId, ...which });
}

async function rewind({ client, sessionId }: Target): Promise<void> {
  // Messages that arrive while the picker is open were not on offer, and must not go unseen.
  const { revision: seen } = await client.request("session/status", { sessionId });
  const chosen = await pickTurn(client, sessionId, "Rewind to just before…");
  if (!chosen?.turn) return;
  const params = { sessionId, beforeItem: chosen.itemId, expectedRevision: seen };
  const { revision } = await client.request("session/rewind", params);
  inform(`Rewound to just before turn ${chosen.turn}.`, {
    Undo: () => client.request("session/rewind", { sessionId, toRevision: seen, expectedRevision: revision }),
  });
}

async function fork({ client, following, sessionId }: Target): Promise<void> {
  const chosen = await pickTurn(client, sessionId, "Fork from just before…", [
    { label: "The next turn", detail: "The whole conversation" },
  ]);
  if (!chosen) return;
  const forked = await client.request("session/fork", { sessionId, beforeItem: chosen.itemId });
  await following.follow(forked.sessionId);
  inform(`Now following the fork, ${forked.sessionId}.`);
}

async function redact({ client, sessionId }: Target): Promise<void> {
  const text = await askForText({ title: "Redact text", prompt: "The exact text to erase.", password: true });
  if (!text) return;
  const detail = "They become [redacted] in every file of the session, on every branch. This cannot be undone.";
  if (!(await confirm(`Redact these ${counted(text.length, "character")}?`, detail, "Redact"))) return;
  const { count, forks } = await client.request("session/redact", { sessionId, text });
  inform(`Redacted ${counted(count, "occurrence")}.`);
  if (forks.length) showWarning(`These forks may hold the text too: ${forks.join(", ")}.`);
}
