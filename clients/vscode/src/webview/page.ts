/** Draws the Context view. lit-html puts every value into the page as text, never as markup. */

import { html, noChange, nothing, render } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import type { CompactionRow, ExplainResult, HandoverResult, OverviewResult, Pin, Reduction, Share } from "../protocol";
import { counted, dateOf, figure, fullness, kindsOf, percent } from "../ui/text";
import type { Action, Shown, State, Unfolded } from "./state";

declare function acquireVsCodeApi(): { postMessage(action: Action): void };

const ROWS_AT_FIRST = 5;
const RANGES_NAMED = 4;
const FATES = { kept: "Kept word for word", mentioned: "Mentioned", left: "Left, for recall to find" };
const host = acquireVsCodeApi();
let lastExplained: number | undefined;

window.addEventListener("message", ({ data: state }: MessageEvent<State>) => {
  const content = "notice" in state ? html`<p class="dim">${state.notice}</p>` : page(state);
  render(content, document.querySelector("main") ?? document.body);
  const explained = "notice" in state ? undefined : state.explained?.itemId;
  if (explained !== lastExplained) document.querySelector(".card")?.scrollIntoView({ block: "nearest" });
  lastExplained = explained;
});
unfold({});

function unfold(unfolded: Unfolded): void {
  host.postMessage({ unfold: unfolded });
}

function button({ sessionId }: Shown, label: string, command: string, more = {}) {
  const run = () => host.postMessage({ command, source: { sessionId, ...more } });
  return html`<button class="action" @click=${run}>${label}</button>`;
}

function page(shown: Shown) {
  const { overview, pins, compactions, explained } = shown;
  const largest = (shares: Share[], name: string) => shares.map((share) => shareRow(shown, name, share));
  const items = largest(overview.items, "item");
  const files = largest(overview.files, "file");
  const commands = largest(overview.commands, "command");
  const pinRows = pins.map((pin) => pinRow(shown, pin));
  const history = compactions.toReversed().map((each) => compactionRow(shown, each));
  // A drop or a compaction can take away the row under which an item was explained.
  const hasRow = [...items, ...files, ...commands, ...history].some(({ explains }) => explains);
  return html`
    <h1 title=${shown.name}>${shown.name}</h1>
    <p class="dim">${shown.about}</p>
    <p class="note" ?hidden=${shown.isFollowed}>
      Commands act on this session while you read its document. ${button(shown, "Follow", "follow")}
    </p>
    ${meter(overview, shown.isCompacting)}
    <p class="actions">
      ${button(shown, "What the model sees", "preview")} ${button(shown, "Search", "search")}
      ${button(shown, "Compact", "compact")}
    </p>
    ${explained && !hasRow ? card(shown, explained) : nothing} ${section("Largest items", true, items)}
    ${section("Largest files", true, files)} ${section("Largest commands", false, commands)}
    ${section("Pins", true, pinRows)} ${section("Compactions", true, history)}
  `;
}

function meter({ usage, trigger, byKind }: OverviewResult, isCompacting: boolean) {
  const kinds = kindsOf(byKind);
  const share = (tokens: number) => `${(100 * tokens) / Math.max(usage.size, usage.used)}%`;
  return html`
    <p class="line"><span>${fullness(usage)}</span><b>${percent(usage)}</b></p>
    <div class="bar" role="img" aria-label=${fullness(usage)}>
      ${kinds.map(({ kind, label, tokens }) => html`<span data-kind=${kind} title=${label} .style=${`width: ${share(tokens)}`}></span>`)}
      <span class="trigger" .style=${`left: ${share(trigger)}`}></span>
    </div>
    <p class="line dim">
      <span>${isCompacting ? "Writing a summary…" : ""}</span><span>Compacts at ${figure(trigger)}</span>
    </p>
    <ul class="legend">
      ${kinds.map(({ kind, label, tokens }) => html`<li class="line">${line(kind, label, figure(tokens))}</li>`)}
    </ul>
  `;
}

function line(kind: string, name: string, amount: string) {
  return html`<i data-kind=${kind}></i><span class="name" title=${name}>${name}</span
    ><span class="dim">${amount}</span>`;
}

interface Row {
  /** Keeps a row's elements, and so the focus, when the order changes. */
  key: string;
  content: unknown;
  /** Whether it holds the explanation of an item. */
  explains?: boolean;
}

function list(rows: Row[]) {
  return html`<ul>
    ${repeat(
      rows,
      ({ key }) => key,
      ({ content }) => html`<li>${content}</li>`,
    )}
  </ul>`;
}

function section(title: string, isOpen: boolean, rows: Row[]) {
  if (!rows.length) return nothing;
  const rest = rows.slice(ROWS_AT_FIRST);
  return html`<details aria-label=${title} ?open=${isOpen}>
    <summary>${title}</summary>
    ${list(rows.slice(0, ROWS_AT_FIRST))}
    ${
      rest.length
        ? html`<details class="more" .open=${rest.some(({ explains }) => explains) || noChange}>
            <summary>${rest.length} more</summary>
            ${list(rest)}
          </details>`
        : nothing
    }
  </details>`;
}

/** A row that unfolds into the explanation of its items. */
function itemRow(shown: Shown, key: string, itemIds: number[], label: unknown): Row {
  const explained = shown.unfolded.item?.row === key ? shown.explained : undefined;
  const open = (itemId = 0) => unfold({ item: itemId ? { itemId, row: key } : null });
  const others = itemIds.filter((itemId) => itemId !== explained?.itemId).slice(0, 2 * ROWS_AT_FIRST);
  const footer = html`<p class="dim">
    Also in ${others.map((id) => html`<button class="link" @click=${() => open(id)}>item ${id}</button> `)}
  </p>`;
  const content = html`
    <button class="row line" aria-expanded=${Boolean(explained)} @click=${() => open(explained ? 0 : itemIds[0])}>
      ${label}
    </button>
    ${explained ? card(shown, explained, others.length ? footer : nothing) : nothing}
  `;
  return { key, content, explains: Boolean(explained) };
}

function shareRow(shown: Shown, listName: string, { name, kind, tokens, itemIds, pinned }: Share): Row {
  const key = `${listName} ${kind === "file" || kind === "command" ? name : itemIds.join()}`;
  return itemRow(shown, key, itemIds, line(kind, name, `${pinned ? "pinned · " : ""}${figure(tokens)}`));
}

function pinRow(shown: Shown, pin: Pin): Row {
  const content = html`<div class="line">
    ${line("ledger", pin.text, figure(pin.tokens))}${button(shown, "Unpin", "unpin", { pin })}
  </div>`;
  return { key: `${pin.itemId ?? ""} ${pin.text}`, content };
}

function card(shown: Shown, item: ExplainResult, footer: unknown = nothing) {
  const { itemId, place, pinned } = item;
  const isOnBranch = place !== "rewound";
  return html`<div class="card">
    <p class="line">
      <b>Item ${itemId} ${placeOf(item)}</b>
      <button class="link" aria-label="Close" @click=${() => unfold({ item: null })}>✕</button>
    </p>
    ${pinned ? html`<p>It is pinned, so every request holds its text.</p>` : nothing}
    <p class="dim">
      Turn ${item.turn} · ${item.kinds.join(", ").replaceAll("_", " ")} · ${counted(item.tokens, "token")}
    </p>
    ${item.steps.map((step) => html`<p>${stepOf(step)}</p>`)}
    <pre>${item.excerpt}</pre>
    ${
      item.shown
        ? html`<p class="dim">The model sees this in its place:</p>
            <pre>${item.shown}</pre>`
        : nothing
    }
    <p class="actions" ?hidden=${!isOnBranch}>
      ${button(shown, "Open original", "openItem", { itemId })}
      ${pinned ? button(shown, "Unpin", "unpin", { itemId }) : button(shown, "Pin", "pinItem", { itemId })}
      ${place === "dropped" ? nothing : button(shown, "Drop", "drop", { itemId })}
    </p>
    ${footer}
  </div>`;
}

function placeOf({ place, summary, steps, tokensNow }: ExplainResult): string {
  if (summary) return `has left the request. A summary stands for ${itemsOf(summary.sourceIds)}.`;
  const places: Record<string, string> = {
    request: steps.length ? "is in the request, less what may not be sent." : "is in the request, word for word.",
    shortened: `is in the request, shortened to ${counted(tokensNow, "token")}.`,
    dropped: "was dropped from the request.",
    rewound: "was left behind by a rewind or an edit.",
  };
  return places[place] ?? "has left the request.";
}

function stepOf({ time, trigger, strategy, reason }: Reduction): string {
  return `${dateOf(time)}, ${(trigger ? `${trigger} compaction` : strategy).replaceAll("_", " ")}: ${reason}`;
}

function itemsOf(ranges: [number, number][]): string {
  const named = ranges.slice(0, RANGES_NAMED).map(([first, last]) => (first === last ? first : `${first}–${last}`));
  return `items ${named.join(", ")}${ranges.length > RANGES_NAMED ? " and more" : ""}`;
}

function compactionRow(shown: Shown, { number, trigger, before, after }: CompactionRow): Row {
  const handover = shown.handover?.compaction.number === number ? shown.handover : undefined;
  const label = line("summary", `${number}. ${trigger.replaceAll("_", " ")}`, `${figure(before)} → ${figure(after)}`);
  const toggle = () => unfold({ compaction: handover ? 0 : number, item: null });
  const content = html`
    <button class="row line" aria-expanded=${Boolean(handover)} @click=${toggle}>${label}</button>
    ${handover ? handoverOf(shown, handover) : nothing}
  `;
  return { key: String(number), content, explains: handover && shown.unfolded.item?.row?.startsWith(`${number} `) };
}

function handoverOf(shown: Shown, { compaction, memories, omitted }: HandoverResult) {
  const { time, reason, summarizer, sourceIds, segment } = compaction;
  const writers: Record<string, string> = {
    client: "Summarized by the agent's model",
    extractive: "Summarized without a model",
    none: "No summary",
  };
  const fates = Object.entries(FATES).map(([fate, title]) => {
    const rows = memories
      .filter((memory) => memory.fate === fate)
      .map(({ kind, text, itemId }, n) =>
        itemRow(shown, `${compaction.number} ${fate} ${n}`, [itemId], line(kind, text, kind)),
      );
    const more = omitted[fate];
    if (!rows.length) return nothing;
    return html`<h2>${title}</h2>
      ${list(rows)}${more ? html`<p class="dim">and ${figure(more)} more</p>` : nothing}`;
  });
  return html`<div class="handover">
    <p>Reason: ${reason}</p>
    <p class="dim">
      ${writers[summarizer] ?? `Summarized by the ${summarizer} server`} · ${itemsOf(sourceIds)} · ${dateOf(time)}
    </p>
    ${fates}
    ${segment ? html`<p class="actions">${button(shown, `Open segment ${segment}`, "openSegment", { segment })}</p>` : nothing}
  </div>`;
}
