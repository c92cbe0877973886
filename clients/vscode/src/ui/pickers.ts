import * as vscode from "vscode";
import type { Client, Hit } from "../api";
import { messageOf } from "../client/errors";
import { textOf } from "../content";
import { Coalescer } from "./coalesce";
import type { Caption } from "./listing";
import { inform } from "./messages";
import { counted, dateOf, inert, joined } from "./text";

const HITS = { atFirst: 100, most: 1000 };
// A row has room for about 90 characters.
const BEFORE_A_MATCH = 30;
// Turns are found by reading the transcript, so a long one is offered a part at a time.
const TURNS_AT_ONCE = 30;

export async function pick<T>(
  values: readonly T[],
  caption: (value: T) => Caption,
  words: { title: string; none?: string },
): Promise<T | undefined> {
  if (!values.length) {
    inform(words.none ?? "There is nothing to choose from.");
    return undefined;
  }
  const items = values.map((value) => ({ ...caption(value), value }));
  return (await vscode.window.showQuickPick(items, { title: words.title, matchOnDetail: true }))?.value;
}

export interface TurnItem extends vscode.QuickPickItem {
  /** The message that starts the turn. */
  itemId?: number;
  turn?: number;
}

/** Newest first, after the `leading` items. */
export async function pickTurn(
  client: Client,
  sessionId: string,
  title: string,
  leading: TurnItem[] = [],
): Promise<TurnItem | undefined> {
  const earlier: TurnItem = { label: "Earlier turns…", alwaysShow: true };
  let cursor: string | null | undefined;
  for (let items = leading; ; items = []) {
    const turns: TurnItem[] = [];
    do {
      const page = await client.request("transcript/read", { sessionId, newestFirst: true, cursor });
      page.info.forEach(({ startsTurn, turn, time }, n) => {
        if (!startsTurn) return;
        const detail = inert(textOf(page.messages[n]));
        turns.push({ label: `Turn ${turn}`, description: dateOf(time), detail, turn, itemId: page.itemIds[n] });
      });
      cursor = page.nextCursor;
    } while (cursor && turns.length < TURNS_AT_ONCE);
    const offered = [...items, ...turns, ...(cursor ? [earlier] : [])];
    const chosen = await vscode.window.showQuickPick(offered, { title, matchOnDetail: true });
    if (chosen !== earlier) return chosen;
  }
}

export interface Found {
  hit: Hit;
  query: string;
}

type HitItem = vscode.QuickPickItem & { found?: Found };

/** Searches as the user types. */
export function pickHit(client: Client, sessionId: string, title: string): Promise<Found | undefined> {
  const box = vscode.window.createQuickPick<HitItem>();
  box.title = title;
  box.placeholder = "Plain words, an identifier or a path. Compacted messages are searched too.";
  box.matchOnDetail = true; // For the highlights. Every row is shown.
  const more: HitItem = { label: "Show more…", description: `These are the best ${HITS.atFirst}`, alwaysShow: true };

  const search = async (query: string, limit: number): Promise<{ items: HitItem[]; count?: string }> => {
    if (!query.trim()) return { items: [] };
    const { hits } = await client.request("transcript/search", { sessionId, query, limit, ranked: true });
    const items = hits.map((hit) => hitItem({ hit, query }));
    if (!items.length) return { items: [{ label: "No matches", alwaysShow: true }] };
    if (items.length < limit) return { items, count: counted(items.length, "hit") };
    return { items: limit < HITS.most ? [...items, more] : items, count: `the best ${counted(limit, "hit")}` };
  };
  const show = async (query: string, limit = HITS.atFirst) => {
    const { items, count } = await search(query, limit).catch((error: unknown) => ({
      items: [{ label: inert(messageOf(error)), alwaysShow: true }],
      count: undefined,
    }));
    if (query !== box.value) return;
    box.keepScrollPosition = limit > HITS.atFirst;
    box.items = items;
    box.title = joined(title, count);
    box.busy = false;
  };
  const typing = new Coalescer<undefined>(() => void show(box.value));

  return new Promise((resolve) => {
    box.onDidChangeValue(() => {
      box.busy = true;
      typing.add(undefined);
    });
    box.onDidAccept(() => {
      if (box.selectedItems[0] === more) void show(box.value, HITS.most);
      const found = box.selectedItems[0]?.found;
      if (!found) return;
      resolve(found);
      box.hide();
    });
    box.onDidHide(() => {
      resolve(undefined);
      typing.dispose();
      box.dispose();
    });
    box.show();
  });
}

/** The query is kept out of the label, since VS Code would reorder the rows by how well that matches. */
function hitItem(found: Found): HitItem {
  const { itemId, kind, turn, excerpt, match } = found.hit;
  const start = Math.max(excerpt.indexOf(match ?? found.query) - BEFORE_A_MATCH, 0);
  return {
    label: `Item ${itemId}`,
    description: `${kind.replaceAll("_", " ")} · turn ${turn}`,
    detail: inert(start ? "…" + excerpt.slice(start).replace(/^[\udc00-\udfff]/, "") : excerpt, 300),
    alwaysShow: true,
    found,
  };
}
