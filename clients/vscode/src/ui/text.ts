import type { Compaction, SessionRow, Usage } from "../api";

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

export function nameOf(session: Pick<SessionRow, "sessionId" | "title">, width = 80): string {
  return inert(session.title ?? "", width) || session.sessionId;
}

export function percent({ used, size }: Usage): string {
  return `${Math.round((100 * used) / size)}%`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function span(noun: string, first: number, last: number): string {
  return first === last ? `${noun} ${first}` : `${noun}s ${first}–${last}`;
}

export function dateOf(seconds: number): string {
  return new Date(seconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function outcomeOf({ status, strategy, reason, before, after }: Compaction): string {
  if (status !== "completed" || strategy === "none") return `Not compacted: ${reason}.`;
  return `Compacted from ${before.toLocaleString("en")} to ${counted(after, "token")}.`;
}
