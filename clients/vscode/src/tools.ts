import * as vscode from "vscode";
import type { Client } from "./api";
import type { Following } from "./ui/following";

const RECALL_TOOLS = ["recall_search", "recall_read", "recall_segment"];

/** Lets any agent in this window read the followed session. They keep the daemon's names, which its answers use. */
export function registerTools(client: Client, following: Following): vscode.Disposable {
  const register = (name: string) =>
    vscode.lm.registerTool(name, {
      async invoke({ input }, token) {
        const { sessionId } = following;
        if (!sessionId) throw new Error('No session is followed. Ask the user to run "Sidecar: Follow Session".');
        const { text, isError } = await client.request("recall/call", { sessionId, name, arguments: input }, token);
        if (isError) throw new Error(text);
        return new vscode.LanguageModelToolResult([new vscode.LanguageModelTextPart(text)]);
      },
    });
  return vscode.Disposable.from(...RECALL_TOOLS.map(register));
}
