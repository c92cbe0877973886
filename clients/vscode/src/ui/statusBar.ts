import * as vscode from "vscode";
import type { Client, ClientState } from "../api";
import type { Followed, Following } from "./following";
import { counted, inert, nameOf, percent } from "./text";

interface Look {
  text: string;
  tooltip: string;
  warns?: boolean;
}

const WORK = {
  prefire: { icon: "sync", word: "summarizing", line: "A summary is being written in the background." },
  in_progress: { icon: "sync~spin", word: "compacting", line: "The conversation is being compacted." },
};

export function showStatusBar(client: Client, following: Following): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("usage", vscode.StatusBarAlignment.Right, 101);
  item.name = "Sidecar Context Usage";
  item.command = "sidecar.follow";
  const update = () => {
    const { text, tooltip, warns } = lookOf(client.state, following.current);
    item.text = text;
    item.tooltip = tooltip;
    item.backgroundColor = warns ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
  };
  update();
  item.show();
  return vscode.Disposable.from(item, client.onDidChangeState(update), following.onDidChange(update));
}

function lookOf(state: ClientState, followed: Followed | undefined): Look {
  if (state === "unavailable") {
    return { text: "$(debug-disconnect) Sidecar offline", tooltip: "Click to try again, and see why.", warns: true };
  }
  if (state === "connecting") return { text: "$(loading~spin) Sidecar", tooltip: "Connecting to the daemon…" };
  if (!followed) return { text: "$(layers) Sidecar", tooltip: "Click to follow a session." };

  const { session, usage } = followed;
  const work = usage.compacting ? WORK[usage.compacting] : undefined;
  const share = (usage.estimated ? "~" : "") + percent(usage);
  const lines = [
    `${nameOf(session)} (${inert(session.model.name)})`,
    `${usage.used.toLocaleString("en")} of ${counted(usage.size, "token")}${usage.estimated ? ", estimated" : ""}`,
    work?.line,
    usage.warning && inert(usage.warning, 500),
  ];
  return {
    text: `$(${work?.icon ?? "layers"}) ${nameOf(session, 24)} · ${share}${work ? ` · ${work.word}` : ""}`,
    tooltip: lines.filter(Boolean).join("\n"),
    warns: Boolean(usage.warning) || usage.used > usage.size,
  };
}
