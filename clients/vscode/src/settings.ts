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
