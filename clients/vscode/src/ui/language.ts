/** What the editor offers in a session's document: the outline, folding, links, and actions above each item. */

import * as vscode from "vscode";
import { LANGUAGE, sessionOf } from "./documents";
import { itemSections, links, sections } from "./outline";
import type { Sessions } from "./sessions";
import { nameOf } from "./text";

const ITEM_ACTIONS = { explain: "Where is it now?", pinItem: "Pin", drop: "Drop" };

export function provideLanguage(sessions: Sessions): vscode.Disposable {
  const renamed = new vscode.EventEmitter<void>();
  return vscode.Disposable.from(
    renamed,
    sessions.onDidChange((change) => {
      if (change?.kind !== "append") renamed.fire();
    }),
    vscode.languages.registerDocumentSymbolProvider(LANGUAGE, {
      provideDocumentSymbols: (document) =>
        sections(document)
          .filter(({ level, title }) => level === 2 && title.trim())
          .map(({ title, range }) => new vscode.DocumentSymbol(title, "", vscode.SymbolKind.String, range, range)),
    }),
    vscode.languages.registerFoldingRangeProvider(LANGUAGE, {
      provideFoldingRanges: (document) =>
        sections(document)
          .filter(({ range }) => range.start.line > 0)
          .map(({ range }) => new vscode.FoldingRange(range.start.line, range.end.line)),
    }),
    vscode.languages.registerDocumentLinkProvider(LANGUAGE, {
      provideDocumentLinks: (document) =>
        links(document).map(({ range, target }) => new vscode.DocumentLink(range, target)),
    }),
    vscode.languages.registerCodeLensProvider(LANGUAGE, {
      onDidChangeCodeLenses: renamed.event,
      provideCodeLenses: (document) => lensesOf(document, sessions),
    }),
  );
}

function lensesOf(document: vscode.TextDocument, sessions: Sessions): vscode.CodeLens[] {
  const session = sessions.get(sessionOf(document.uri));
  if (!session) return [];
  const { sessionId } = session;
  const lens = (range: vscode.Range, title: string, name: string, more = {}) =>
    new vscode.CodeLens(range.with({ end: range.start }), {
      title,
      command: `sidecar.${name}`,
      arguments: [{ sessionId, ...more }],
    });
  // Above the first line, a lens would start out of sight.
  const top = new vscode.Range(2, 0, 2, 0);
  return [
    lens(top, nameOf(session), "showContext"),
    lens(top, "Search", "search"),
    ...links(document).flatMap(({ page, range }) => {
      if (!page) return [];
      return page === "Earlier" ? lens(range, "Earlier items", "earlier") : lens(range, "Later items", "later");
    }),
    ...itemSections(document).flatMap(({ range, itemId }) =>
      Object.entries(ITEM_ACTIONS).map(([name, title]) => lens(range, title, name, { itemId })),
    ),
  ];
}
