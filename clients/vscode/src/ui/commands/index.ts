import * as vscode from "vscode";
import { sessionOf } from "../documents";
import { sessionCaption } from "../listing";
import { inform, openPathSetting, reportingErrors } from "../messages";
import { pick } from "../pickers";
import type { Sessions } from "../sessions";
import { quoted } from "../text";
import * as changing from "./changing";
import * as reading from "./reading";
import type { Services, Source, Target } from "./target";

/** A command acts on the session of the row or link that ran it, and otherwise on the subject. */
export function registerCommands(services: Services): vscode.Disposable {
  const { client, sessions, subject } = services;
  const register = ([name, run]: [string, (target: Target) => Promise<void>]) =>
    vscode.commands.registerCommand(`sidecar.${name}`, (argument?: vscode.Uri | Source) =>
      reportingErrors(async () => {
        const source = argument instanceof vscode.Uri ? { sessionId: sessionOf(argument) } : argument;
        const known = source?.sessionId ?? (run === reading.follow ? undefined : subject.sessionId);
        const sessionId = known ?? (await pickSession(sessions, run === reading.follow));
        if (!sessionId) return;
        const session = await client.request("session/status", { sessionId });
        await run({ ...source, ...services, sessionId, session, name: quoted(session) });
      }),
    );
  return vscode.Disposable.from(
    ...Object.entries({ ...reading, ...changing }).map(register),
    vscode.commands.registerCommand("sidecar.refresh", () => reportingErrors(() => sessions.reload())),
    vscode.commands.registerCommand("sidecar.setPath", openPathSetting),
  );
}

async function pickSession(sessions: Sessions, toFollow: boolean): Promise<string | undefined> {
  const shown = await sessions.shown();
  if (shown.length) {
    return (await pick(shown, sessionCaption, { title: toFollow ? "Follow a session" : "Choose a session" }))
      ?.sessionId;
  }
  inform("There are no sessions yet.", {
    "Run an Agent": () => vscode.commands.executeCommand("sidecar.runAgent"),
    "See the Demo": () => vscode.commands.executeCommand("sidecar.demo"),
  });
  return undefined;
}
