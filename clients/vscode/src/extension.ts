import * as vscode from "vscode";
import type { ClientOptions, SidecarApi } from "./api";
import { registerParticipant } from "./chat/participant";
import { ReconnectingClient } from "./client/client";
import { Failure } from "./client/errors";
import { settings, workspacePath } from "./settings";
import { registerTools } from "./tools";
import { registerCommands } from "./ui/commands";
import { provideDocuments } from "./ui/documents";
import { Following } from "./ui/following";
import { provideLanguage } from "./ui/language";
import { reportingErrors } from "./ui/messages";
import { showStatusBar } from "./ui/statusBar";
import { showTree } from "./ui/tree";

export function activate({ subscriptions, workspaceState }: vscode.ExtensionContext): SidecarApi {
  const log = vscode.window.createOutputChannel("Sidecar", { log: true });
  const connect = (options?: ClientOptions) => {
    const client = new ReconnectingClient(log, options);
    subscriptions.push(client);
    return client;
  };
  // The views have a connection that offers no model, so that looking at a session never changes who summarizes it.
  const viewer = connect();
  const following = new Following(viewer, workspaceState);
  const api: SidecarApi = {
    connect,
    follow: (sessionId) => following.follow(sessionId),
    get followed() {
      return following.sessionId;
    },
    get workspace() {
      return workspacePath();
    },
    isError: (error) => error instanceof Failure,
  };
  subscriptions.push(
    following,
    showStatusBar(viewer, following),
    showTree(viewer, following),
    provideDocuments(viewer, following),
    provideLanguage(),
    registerCommands(viewer, following),
    registerTools(viewer, following),
    registerParticipant(api),
    log,
  );
  if (settings.followOnStartup()) void reportingErrors(() => following.resume());
  return api;
}
