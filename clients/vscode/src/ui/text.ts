/** The wire's values in words. The webview uses this too, so it must not import `vscode`. */

import type { Compaction, SessionRow, Usage } from "../protocol";

/** What fills a window, from what stays longest to what goes first. */
const KINDS: Record<string, string> = {
  system: "System text",
  tools: "Tool definitions",
  instructions: "Project instructions",
  summary: "Summaries",
  ledger: "Kept word for word",
  user: "User messages",
  assistant: "Replies and calls",
  reasoning: "Reasoning",
  backend_tool_call: "Provider's tools",
  tool_result: "Tool results",
};

/**
 * Stored text as one line that cannot act. VS Code turns `$(name)` into an icon in labels, and `[label](command:…)`
 * into a link in notifications and prompts, where it has no escape. A zero-width space breaks both.
 */
export function inert(text: string, width = 200): string {
  const line = text
    .trimStart()
    .slice(0, 4 * width)
    .replace(/\s+/g, " ")
    .trimEnd();
  const shown = line.length > width ? line.slice(0, width).replace(/[\ud800-\udbff]$/, "") + "…" : line;
  return shown.replace(/([$\]])\(/g, "$1\u200b(");
}

/** A fork starts with its origin's title, so its name also has the end of its id. */
export function nameOf({ sessionId, title, firstPrompt, forkedFrom }: SessionRow, width = 60): string {
  const name = inert(title ?? "", width) || inert(firstPrompt ?? "", width);
  return name && forkedFrom ? `${name} (fork ${sessionId.slice(-4)})` : name || sessionId;
}

export function quoted(session: SessionRow): string {
  return `“${nameOf(session, 40)}”`;
}

export function kindsOf(byKind: Record<string, number>): { kind: string; label: string; tokens: number }[] {
  return Object.keys({ ...KINDS, ...byKind })
    .map((kind) => ({ kind, label: KINDS[kind] ?? kind, tokens: byKind[kind] ?? 0 }))
    .filter(({ tokens }) => tokens > 0);
}

export function joined(...parts: (string | false | null | undefined)[]): string {
  return inert(parts.filter(Boolean).join(" · "), 400);
}

export function figure(count: number): string {
  return count.toLocaleString("en");
}

export function fullness({ used, size, estimated }: Usage): string {
  return `${estimated ? "About " : ""}${figure(used)} of ${counted(size, "token")}`;
}

export function percent({ used, size }: Pick<Usage, "used" | "size">): string {
  return `${Math.round((100 * used) / size)}%`;
}

export function counted(count: number, noun: string): string {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function span(noun: string, first: number, last: number): string {
  return first === last ? `${noun} ${first}` : `${noun}s ${first}–${last}`;
}

export function dateOf(seconds: number): string {
  return new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function outcomeOf({ status, strategy, reason, before, after, fallback }: Compaction): string {
  if (status !== "completed" || strategy === "none") return `Not compacted: ${reason}.`;
  const outcome = `Compacted from ${figure(before)} to ${counted(after, "token")}`;
  return fallback ? `${outcome} without a model, as a fallback. The cause: ${fallback}` : `${outcome}.`;
}
