/** The outline and the links of a transcript document. */

import * as vscode from "vscode";

export const LANGUAGE = "sidecar";

export interface ItemHeading {
  itemId: number;
  title: string;
  /** From the heading up to the next one. */
  range: vscode.Range;
}

/** The daemon indents any stored line that looks like a heading, so this needs no parser. */
export function itemHeadings(document: vscode.TextDocument): ItemHeading[] {
  const text = document.getText();
  const matches = [...text.matchAll(/(?<![^\n])## (Item (\d+) · .*)/g)];
  return matches.map((match, n) => ({
    itemId: Number(match[2]),
    title: match[1] ?? "",
    range: new vscode.Range(
      document.positionAt(match.index),
      document.positionAt((matches[n + 1]?.index ?? text.length) - 1),
    ),
  }));
}

export function provideLanguage(): vscode.Disposable {
  return vscode.Disposable.from(
    vscode.languages.registerDocumentSymbolProvider(LANGUAGE, {
      provideDocumentSymbols: (document) =>
        itemHeadings(document).map(
          ({ title, range }) => new vscode.DocumentSymbol(title, "", vscode.SymbolKind.String, range, range),
        ),
    }),
    vscode.languages.registerDocumentLinkProvider(LANGUAGE, { provideDocumentLinks: linkToNextPart }),
  );
}

/** Only in the last line, which is the daemon's own. */
function linkToNextPart(document: vscode.TextDocument): vscode.DocumentLink[] {
  const { text, lineNumber } = document.lineAt(Math.max(document.lineCount - 2, 0));
  return [...text.matchAll(/sidecar:\/\/session\/[\w./-]+\.md/g)].map(({ 0: target, index }) => {
    const range = new vscode.Range(lineNumber, index, lineNumber, index + target.length);
    return new vscode.DocumentLink(range, vscode.Uri.parse(target));
  });
}
