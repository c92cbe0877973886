/** The structure of one of the daemon's documents: its turns, items and links. */

import * as vscode from "vscode";

export interface Section {
  /** 1 for a turn or the title, 2 for an item or another part. */
  level: number;
  title: string;
  itemId?: number;
  /** From the heading up to the next one of its level. */
  range: vscode.Range;
}

export interface Link {
  /** `Earlier` or `Later`, for a neighbouring page. */
  page?: string;
  target: vscode.Uri;
  range: vscode.Range;
}

const FENCE = /^(`{3,}|~{3,})[a-z]*$/;
const HEADING = /^(##?) ((?:Item (\d+) · )?.*)/;
// The daemon indents any stored line that looks like one of these.
const NEVER_STORED = /^(## Item |# Turn |- Earlier: |- Later: )/;
// Outside a fence, stored text is in a code span.
const LINK = /^(?:- (Earlier|Later): )?[^`]*?<(sidecar:\/\/session\/[\w./-]+\.md)>/d;

export function sections(document: vscode.TextDocument): Section[] {
  const found: Section[] = [];
  let open: Section[] = [];
  const end = document.lineAt(document.lineCount - 1).range.end;
  for (const { text, lineNumber, range } of ownLines(document)) {
    const [, marks, title = "", itemId] = HEADING.exec(text) ?? [];
    if (!marks) continue;
    for (const closed of open.filter(({ level }) => level >= marks.length)) {
      closed.range = closed.range.with({ end: document.lineAt(lineNumber - 1).range.end });
    }
    const section = { level: marks.length, title, itemId: Number(itemId) || undefined, range: range.with({ end }) };
    open = [...open.filter(({ level }) => level < marks.length), section];
    found.push(section);
  }
  return found;
}

export function itemSections(document: vscode.TextDocument): Section[] {
  return sections(document).filter(({ itemId }) => itemId);
}

export function links(document: vscode.TextDocument): Link[] {
  return [...ownLines(document)].flatMap(({ text, lineNumber }) => {
    const match = LINK.exec(text);
    const [start, end] = match?.indices?.[2] ?? [0, 0];
    const range = new vscode.Range(lineNumber, start, lineNumber, end);
    return match?.[2] ? [{ page: match[1], target: vscode.Uri.parse(match[2]), range }] : [];
  });
}

/** The lines that the daemon wrote: those outside the fences that hold a conversation's text. */
function* ownLines(document: vscode.TextDocument): Generator<vscode.TextLine> {
  let fence: string | undefined;
  for (let number = 0; number < document.lineCount; number++) {
    const line = document.lineAt(number);
    if (fence && !NEVER_STORED.test(line.text)) {
      if (line.text === fence) fence = undefined;
    } else {
      fence = FENCE.exec(line.text)?.[1];
      if (!fence) yield line;
    }
  }
}
