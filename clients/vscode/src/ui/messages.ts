/** Every notification goes through here, since any message may quote stored text. */

import * as vscode from "vscode";
import type { Choice, SidecarError } from "../api";
import { hasReason, messageOf } from "../client/errors";
import { inert } from "./text";

const WIDTH = 1000;

/** Maps a button's label to what it does. */
export type Actions = Record<string, () => Thenable<unknown>>;

/** Does not wait for an answer, which may never come. */
function notifier(show: (message: string, ...buttons: string[]) => Thenable<string | undefined>) {
  return (message: string, actions: Actions = {}): void => {
    void show(inert(message, WIDTH), ...Object.keys(actions)).then(async (label) => {
      if (label) await reportingErrors(async () => actions[label]?.());
    });
  };
}

export const inform = notifier(vscode.window.showInformationMessage);
export const showWarning = notifier(vscode.window.showWarningMessage);
const showError = notifier(vscode.window.showErrorMessage);

/** A remote window keeps `sidecar.path` among the remote's settings, and hides it from the user's own. */
export function openPathSetting(): Thenable<unknown> {
  const command = vscode.env.remoteName ? "openRemoteSettings" : "openSettings";
  return vscode.commands.executeCommand(`workbench.action.${command}`, { query: "sidecar.path" });
}

export async function reportingErrors(work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
  } catch (error) {
    // The second means that the user has seen the prompt, and declined.
    if (hasReason(error, "cancelled") || hasReason(error, "needsUserDecision")) return;
    showError(messageOf(error), hasReason(error, "notInstalled") ? { "Open Settings": openPathSetting } : {});
  }
}

export async function confirm(question: string, detail: string, button: string): Promise<boolean> {
  return (await vscode.window.showWarningMessage(inert(question), { modal: true, detail }, button)) === button;
}

/** Modal, because a turn is waiting and a notification would slide out of sight. */
export async function askHowToGoOn(sessionId: string, error: SidecarError): Promise<Choice | undefined> {
  const choices = (error.data?.choices ?? []).map((choice) => ({ ...choice, title: choice.label }));
  const options = { modal: true, detail: inert(error.message, WIDTH) };
  return vscode.window.showWarningMessage(inert(`The summary failed in ${sessionId}`), options, ...choices);
}
