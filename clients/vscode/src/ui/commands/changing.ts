/** The commands that change a session. Each export is the command `sidecar.<its name>`. */

import * as vscode from "vscode";
import { hasReason } from "../../client/errors";
import { showDocument, uris } from "../documents";
import { pinCaption } from "../listing";
import { type Actions, confirm, inform, showWarning } from "../messages";
import { pick, pickTurn } from "../pickers";
import { offerLostPins } from "../pins";
import { counted, outcomeOf, quoted } from "../text";
import { follow } from "./reading";
import { editorOf, itemOf, type Target } from "./target";

export async function compact({ client, sessionId, name }: Target): Promise<void> {
  const instructions = await vscode.window.showInputBox({
    title: `Compact ${name}`,
    prompt: "What should the summary keep? This may be left empty.",
  });
  if (instructions === undefined) return;
  const record = await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Notification, title: `Compacting ${name}`, cancellable: true },
    (_, token) => client.request("context/compact", { sessionId, instructions: instructions || undefined }, token),
  );
  const { segment, fallback } = record;
  const actions: Actions = segment ? { "Open Segment": () => showDocument(uris.segment(sessionId, segment)) } : {};
  (fallback ? showWarning : inform)(`${name}: ${outcomeOf(record)}`, actions);
}

export async function pin(target: Target): Promise<void> {
  const { client, sessionId, name } = target;
  const text = await askForText(target, {
    title: `Pin text in ${name}`,
    prompt: "Every request will hold this, word for word.",
    validateInput: (value) => (value && !value.trim() ? "A pin needs more than spaces." : undefined),
  });
  if (!text) return;
  await client.request("session/pin", { sessionId, text });
  inform(`Pinned in ${name}.`);
}

export async function pinItem(target: Target): Promise<void> {
  const { client, sessionId, name } = target;
  const itemId = itemOf(target);
  await client.request("session/pin", { sessionId, itemId });
  inform(`Pinned item ${itemId} in ${name}.`);
}

export async function unpin({ client, sessionId, session, name, itemId, pin }: Target): Promise<void> {
  const words = { title: `Unpin from ${name}`, none: `Nothing is pinned in ${name}.` };
  const chosen = itemId ? { itemId, text: "" } : (pin ?? (await pick(session.pins, pinCaption, words)));
  if (!chosen) return;
  const which = chosen.itemId ? { itemId: chosen.itemId } : { text: chosen.text };
  await client.request("session/unpin", { sessionId, ...which });
  inform(`Unpinned from ${name}.`);
}

export async function drop(target: Target): Promise<void> {
  const { client, sessionId, name } = target;
  const itemId = itemOf(target);
  const detail = "The model will no longer see or recall it. It stays in the transcript.";
  if (!(await confirm(`Drop item ${itemId} from ${name}?`, detail, "Drop"))) return;
  await client.request("session/drop", { sessionId, itemIds: [itemId] });
  inform(`Dropped item ${itemId} from ${name}.`);
}

export async function rewind({ client, sessionId, session, name }: Target): Promise<void> {
  const chosen = await pickTurn(client, sessionId, `Rewind ${name} to just before…`);
  if (!chosen?.turn) return;
  const { pins, revision: before } = await client.request("session/status", { sessionId });
  // Messages that arrived while the picker was open were not on offer, and must not go unseen.
  const { revision } = await client
    .request("session/rewind", { sessionId, beforeItem: chosen.itemId, expectedRevision: session.revision })
    .catch(onConflict(`${name} was not rewound, because it changed while you chose. Try again.`));
  const undo = async () => {
    const since = await client.request("session/status", { sessionId });
    await client
      .request("session/rewind", { sessionId, toRevision: before, expectedRevision: revision })
      .catch(onConflict(`It is too late to undo the rewind: ${name} has gone on since, and that would be lost.`));
    await offerLostPins(client, sessionId, since.pins);
  };
  inform(`Rewound ${name} to just before turn ${chosen.turn}.`, { Undo: undo });
  await offerLostPins(client, sessionId, pins);
}

export async function fork(target: Target): Promise<void> {
  const { client, sessionId, session, name } = target;
  const chosen = await pickTurn(client, sessionId, `Fork ${name} from just before…`, [
    { label: "The next turn", detail: "The whole conversation" },
  ]);
  if (!chosen) return;
  const copy = await client.request("session/fork", { sessionId, beforeItem: chosen.itemId });
  await follow({ ...target, sessionId: copy.sessionId });
  inform(`Now following the fork, ${quoted(await client.request("session/status", copy))}.`);
  await offerLostPins(client, copy.sessionId, session.pins);
}

export async function redact(target: Target): Promise<void> {
  const { client, sessions, sessionId, name } = target;
  const text = await askForText(target, {
    title: `Redact text in ${name}`,
    prompt: "The exact text to erase.",
    password: true,
  });
  if (!text) return;
  const detail = "They become [redacted] in every file of the session, on every branch. This cannot be undone.";
  if (!(await confirm(`Redact these ${counted(text.length, "character")} in ${name}?`, detail, "Redact"))) return;
  const { count, forks } = await client.request("session/redact", { sessionId, text });
  // Names are read again or left as ids, since a name may hold the text.
  inform(
    `Redacted ${counted(count, "occurrence")} in ${quoted(await client.request("session/status", { sessionId }))}.`,
  );
  if (!forks.length) return;
  showWarning(`These forks may hold the text too: ${forks.join(", ")}.`, {
    "Redact There Too": async () => {
      for (const each of forks.filter((id) => sessions.get(id))) {
        await client.request("session/redact", { sessionId: each, text });
      }
      inform(`Redacted in ${forks.join(", ")}.`);
    },
  });
}

export async function rename({ client, sessionId, session, name }: Target): Promise<void> {
  const title = await vscode.window.showInputBox({
    title: `Rename ${name}`,
    prompt: "Without a title, a session goes by its first prompt.",
    value: session.title ?? "",
  });
  if (title !== undefined) await client.request("session/rename", { sessionId, title });
}

async function remove({ client, following, sessionId, name }: Target): Promise<void> {
  const detail = "Its transcript, summaries and segments are removed for good. Its forks stay.";
  if (!(await confirm(`Delete ${name}?`, detail, "Delete"))) return;
  const isFollowed = following.sessionId === sessionId; // Whose deletion is announced in any case.
  await client.request("session/delete", { sessionId });
  if (!isFollowed) inform(`${name} was deleted.`);
}

export { remove as delete };

/** An input box has one line, so a selection of several in the session's own document is taken as it is. */
async function askForText(target: Target, options: vscode.InputBoxOptions): Promise<string | undefined> {
  const editor = vscode.window.activeTextEditor;
  const selected = editor?.document.getText(editor.selection) ?? "";
  if (editorOf(target) && selected.includes("\n")) return selected;
  return vscode.window.showInputBox({ ...options, value: selected.includes("\n") ? "" : selected });
}

function onConflict(message: string): (error: unknown) => never {
  return (error) => {
    throw hasReason(error, "revisionConflict") ? new Error(message) : error;
  };
}
