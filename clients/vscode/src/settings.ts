import { realpathSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";

function section(): vscode.WorkspaceConfiguration {
  return vscode.workspace.getConfiguration("sidecar");
}

/** `path` and `chatOptions` have the scope `machine`, so VS Code takes them from the user's settings alone. */
export const settings = {
  path: () => section().get<string>("path")?.trim() || "sidecar",
  chatOptions: () => section().get<Record<string, unknown>>("chatOptions", {}),
  followOnStartup: () => section().get("followOnStartup", true),
  showsAllSessions: () => section().get("sessionsShown") !== "workspace",
};

export function workspacePath(): string | undefined {
  return vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
}

/** Returns a test for whether a folder is one of this window's, or inside one. */
export function workspaceTest(): (folder: string | null | undefined) => boolean {
  const roots = (vscode.workspace.workspaceFolders ?? []).flatMap(({ uri }) => [uri.fsPath, resolved(uri.fsPath)]);
  const isInside = (route: string) => route.split(path.sep)[0] !== ".." && !path.isAbsolute(route);
  return (folder) => !!folder && path.isAbsolute(folder) && roots.some((root) => isInside(path.relative(root, folder)));
}

/** A program knows its working folder without symbolic links. */
function resolved(folder: string): string {
  try {
    return realpathSync(folder);
  } catch {
    return folder;
  }
}
