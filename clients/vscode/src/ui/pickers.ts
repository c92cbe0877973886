import * as vscode from "vscode";
import type { Client, Hit } from "../api";
import { messageOf } from "../client/errors";
import { textOf } from "../content";
import { Coalescer } from "./coalesce";
import type { Caption } from "./listing";
import { inform } from "./messages";
import { dateOf, inert } from "./text";

const MOST_HITS = 100;
// Turns are found by reading the transcript, so a long one is offered a part at a time.
const TURNS_AT_ONCE = 30;

export async function pick<T>(
  values: readonly T[],
  caption: (value: T) => Caption,
  words: { title: string; none: string },
): Promise<T | undefined> {
  if (!values.length) {
    inform(words.none);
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

/** Searches as the user types. */
export function pickHit(client: Client, sessionId: string): Promise<{ hit: Hit; query: string } | undefined> {
  const box = vscode.window.createQuickPick<vscode.QuickPickItem & { found?: { hit: Hit; query: string } }>();
  box.title = "Search the transcript";
  box.placeholder = "Plain words, an identifier or a path. Compacted messages are searched too.";

  const search = async (query: string) => {
    const { hits } = await client.request("transcript/search", { sessionId, query, limit: MOST_HITS, ranked: true });
    // The query is kept out of the labels, which VS Code would reorder by how well they match it.
    const items = hits.map((hit) => ({
      label: `Item ${hit.itemId}`,
      description: `${hit.kind.replaceAll("_", " ")} · turn ${hit.turn}`,
      detail: inert(hit.excerpt, 300),
      found: { hit, query },
    }));
    return items.length ? items : [{ label: "No matches" }];
  };
  const show = async (query: string) => {
    const items = query.trim()
      ? await search(query).catch((error: unknown) => [{ label: inert(messageOf(error)) }])
      : [];
    if (query !== box.value) return;
    box.items = items.map((item) => ({ ...item, alwaysShow: true }));
    box.busy = false;
  };
  const typing = new Coalescer<undefined>(() => void show(box.value));

  return new Promise((resolve) => {
    box.onDidChangeValue(() => {
      box.busy = true;
      typing.add(undefined);
    });
    box.onDidAccept(() => {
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
