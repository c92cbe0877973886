/** Every notification goes through here, since any message may quote stored text. */

import * as vscode from "vscode";
import type { Choice, SidecarError } from "../api";
import { hasReason, messageOf } from "../client/errors";
import { inert } from "./text";

const WIDTH = 1000;

/** Does not wait for an answer, which may never come. `actions` maps a button's label to what it does. */
export function inform(message: string, actions: Record<string, () => Thenable<unknown>> = {}): void {
  void vscode.window.showInformationMessage(inert(message, WIDTH), ...Object.keys(actions)).then(async (label) => {
    if (label) await reportingErrors(async () => actions[label]?.());
  });
}

export function showWarning(message: string): void {
  void vscode.window.showWarningMessage(inert(message, WIDTH));
}

export async function reportingErrors(work: () => Promise<unknown>): Promise<void> {
  try {
    await work();
  } catch (error) {
    // The second means that the user has seen the prompt, and declined.
    if (hasReason(error, "cancelled") || hasReason(error, "needsUserDecision")) return;
    const buttons = hasReason(error, "notInstalled") ? ["Open Settings"] : [];
    void vscode.window.showErrorMessage(inert(messageOf(error), WIDTH), ...buttons).then((pressed) => {
      if (pressed) void vscode.commands.executeCommand("workbench.action.openSettings", "sidecar.path");
    });
  }
}

export async function confirm(question: string, detail: string, button: string): Promise<boolean> {
  return (await vscode.window.showWarningMessage(inert(question), { modal: true, detail }, button)) === button;
}

/** Modal, because a turn is waiting and a notification would slide out of sight. */
export async function askHowToGoOn(error: SidecarError): Promise<Choice | undefined> {
  const choices = (error.data?.choices ?? []).map((choice) => ({ ...choice, title: choice.label }));
  const options = { modal: true, detail: inert(error.message, WIDTH) };
  return vscode.window.showWarningMessage("The summary failed", options, ...choices);
}
