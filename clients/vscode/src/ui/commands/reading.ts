/** The commands that show a session. Each export is the command `sidecar.<its name>`. */

import * as vscode from "vscode";
import { revealItem, showDocument, showEnd, uris } from "../documents";
import { segmentCaption } from "../listing";
import { inform } from "../messages";
import { itemSections, links, sections } from "../outline";
import { pick, pickHit } from "../pickers";
import { editorOf, itemOf, type Target } from "./target";

const ITEMS_AROUND = 10;
const RANGE = /^\s*(\d{1,15})\s*(?:[-–]\s*(\d{1,15})\s*)?$/;

export async function follow(target: Target): Promise<void> {
  await target.following.follow(target.sessionId);
  await makeSubject(target);
}

export async function showContext(target: Target): Promise<void> {
  await makeSubject(target);
  await target.contextView.reveal();
}

export async function explain(target: Target): Promise<void> {
  const itemId = itemOf(target);
  await makeSubject(target);
  await target.contextView.reveal(itemId);
}

export async function openTranscript({ sessionId }: Target): Promise<void> {
  await showEnd(uris.transcript(sessionId));
}

export async function earlier(target: Target): Promise<void> {
  const uri = neighbour(target, "Earlier");
  if (uri) await showEnd(uri);
}

export async function later(target: Target): Promise<void> {
  const uri = neighbour(target, "Later");
  if (uri) await showDocument(uri);
}

export async function openRange({ sessionId, name }: Target): Promise<void> {
  const answer = await vscode.window.showInputBox({
    title: `Open a range of items of ${name}`,
    placeHolder: "12-40",
    validateInput: (text) => (RANGE.test(text) ? undefined : "Give an item's number, or two with a dash between."),
  });
  const match = RANGE.exec(answer ?? "");
  if (!match) return;
  const ends = [Number(match[1]), Number(match[2] ?? match[1])];
  await showDocument(uris.items(sessionId, Math.min(...ends), Math.max(...ends)));
}

export async function openItem(target: Target): Promise<void> {
  await showItem(target.sessionId, itemOf(target));
}

export async function openSegment({ client, sessionId, name, segment }: Target): Promise<void> {
  const choose = async () => {
    const { segments } = await client.request("segment/list", { sessionId });
    const words = { title: `Open a segment of ${name}`, none: `${name} has no segments yet.` };
    return (await pick(segments.toReversed(), segmentCaption, words))?.number;
  };
  const number = segment ?? (await choose());
  if (number) await showDocument(uris.segment(sessionId, number));
}

/** An agent's system text and tools fill many screens, so they start folded. */
export async function preview({ sessionId }: Target): Promise<void> {
  const { document } = await showDocument(uris.request(sessionId));
  const preamble = sections(document).filter(({ title }) => /^(System text|Tools)/.test(title));
  const selectionLines = preamble.map(({ range }) => range.start.line);
  if (preamble.length) await vscode.commands.executeCommand("editor.fold", { selectionLines, levels: 1 });
}

export async function previewJson({ sessionId }: Target): Promise<void> {
  await showDocument(uris.requestJson(sessionId));
}

export async function search({ client, sessionId, name }: Target): Promise<void> {
  const found = await pickHit(client, sessionId, `Search ${name}`);
  if (!found) return;
  const { hit, query } = found;
  const match = (hit.match ?? "").toLowerCase();
  const words = query.toLowerCase().split(/\s+/);
  // The daemon's match may be only the stem of a word.
  await showItem(sessionId, hit.itemId, [query, ...words.filter((word) => word.includes(match)), match, ...words]);
}

/** If another session would still take the commands, this one's transcript comes to the front. */
async function makeSubject({ subject, sessionId }: Target): Promise<void> {
  if (subject.sessionId !== sessionId) await showEnd(uris.transcript(sessionId));
}

/** Shows an item among its neighbours or, if that page cannot hold all of it, alone. */
async function showItem(sessionId: string, itemId: number, phrases?: string[]): Promise<void> {
  const alone = uris.item(sessionId, itemId);
  const around = uris.items(sessionId, Math.max(itemId - ITEMS_AROUND, 1), itemId + ITEMS_AROUND);
  const page = await vscode.workspace.openTextDocument(around);
  const isWhole =
    itemSections(page).some((each) => each.itemId === itemId) &&
    !links(page).some(({ target }) => target.path === alone.path);
  revealItem(await showDocument(isWhole ? around : alone), itemId, phrases);
}

function neighbour(target: Target, side: "Earlier" | "Later"): vscode.Uri | undefined {
  const document = editorOf(target)?.document;
  const link = document && links(document).find(({ page }) => page === side);
  if (!link) inform(`This page of ${target.name} has no ${side.toLowerCase()} one.`);
  return link?.target;
}
