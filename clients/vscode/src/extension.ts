import * as vscode from "vscode";
import type { ClientOptions, SidecarApi } from "./api";
import { registerParticipant } from "./chat/participant";
import { ReconnectingClient } from "./client/client";
import { Failure } from "./client/errors";
import { settings, workspacePath } from "./settings";
import { registerTools } from "./tools";
import { registerCommands } from "./ui/commands";
import { ContextView } from "./ui/contextView";
import { provideDocuments } from "./ui/documents";
import { Following } from "./ui/following";
import { provideLanguage } from "./ui/language";
import { registerLaunchers } from "./ui/launchers";
import { reportingErrors } from "./ui/messages";
import { Sessions } from "./ui/sessions";
import { showStatusBar } from "./ui/statusBar";
import { Subject } from "./ui/subject";
import { showTree } from "./ui/tree";

export function activate({ subscriptions, workspaceState, extensionUri }: vscode.ExtensionContext): SidecarApi {
  const log = vscode.window.createOutputChannel("Sidecar", { log: true });
  const connect = (options?: ClientOptions) => {
    const client = new ReconnectingClient(log, options);
    subscriptions.push(client);
    return client;
  };
  // The views have a connection that offers no model, so that looking at a session never changes who summarizes it.
  const viewer = connect();
  const sessions = new Sessions(viewer);
  const following = new Following(viewer, sessions, workspaceState);
  const subject = new Subject(following);
  const contextView = new ContextView(viewer, sessions, subject, extensionUri);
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
    sessions,
    following,
    subject,
    contextView,
    showStatusBar(viewer, following),
    showTree(viewer, sessions, following),
    provideDocuments(viewer, sessions),
    provideLanguage(sessions),
    registerCommands({ client: viewer, sessions, following, subject, contextView }),
    registerLaunchers(following),
    registerTools(viewer, following),
    registerParticipant(api),
    log,
  );
  if (settings.followOnStartup()) void reportingErrors(() => following.resume());
  return api;
}
