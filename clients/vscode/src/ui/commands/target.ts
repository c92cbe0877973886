import * as vscode from "vscode";
import type { Client, Pin, StatusResult } from "../../api";
import type { ContextView } from "../contextView";
import { sessionOf } from "../documents";
import type { Following } from "../following";
import { itemSections } from "../outline";
import type { Sessions } from "../sessions";
import type { Subject } from "../subject";

export interface Services {
  client: Client;
  sessions: Sessions;
  following: Following;
  subject: Subject;
  contextView: ContextView;
}

/** What a row, a link or a button passes to its command. */
export interface Source {
  sessionId?: string;
  itemId?: number;
  segment?: number;
  pin?: Pin;
}

/** What a command acts on. */
export interface Target extends Services, Source {
  sessionId: string;
  /** As it was when the command began. */
  session: StatusResult;
  /** In quotes, for every prompt and result. */
  name: string;
}

/** The active editor, if it shows this session. */
export function editorOf({ sessionId }: Target): vscode.TextEditor | undefined {
  const editor = vscode.window.activeTextEditor;
  return sessionOf(editor?.document.uri) === sessionId ? editor : undefined;
}

/** The item that the command was run from, or else the one under the cursor. */
export function itemOf(target: Target): number {
  const editor = editorOf(target);
  const atCursor = editor && itemSections(editor.document).find(({ range }) => range.contains(editor.selection.active));
  const itemId = target.itemId ?? atCursor?.itemId;
  if (!itemId) throw new Error("Put the cursor in an item of a transcript or segment first.");
  return itemId;
}
