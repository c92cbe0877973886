import * as vscode from "vscode";
import type { Client, ClientState } from "../api";
import type { Followed, Following } from "./following";
import { figure, fullness, inert, joined, kindsOf, nameOf, percent } from "./text";

interface Look {
  text: string;
  tooltip: string | vscode.MarkdownString;
  warns?: boolean;
}

const WORK = {
  prefire: { icon: "sync", word: "summarizing", line: "A summary is being written in the background." },
  in_progress: { icon: "sync~spin", word: "compacting", line: "The conversation is being compacted." },
};
const BAR_CELLS = 12;
const ACTIONS = {
  "sidecar.showContext": "$(pie-chart) Context",
  "sidecar.openTranscript": "$(list-flat) Transcript",
  "sidecar.search": "$(search) Search",
  "sidecar.compact": "$(fold) Compact",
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
  if (state === "idle") {
    return { text: "$(debug-pause) Sidecar stopped", tooltip: "The daemon starts again when you or an agent use it." };
  }

  const { session, usage } = followed;
  const work = usage.compacting ? WORK[usage.compacting] : undefined;
  const share = (usage.estimated ? "~" : "") + percent(usage);
  return {
    text: `$(${work?.icon ?? "layers"}) ${nameOf(session, 24)} · ${share}${work ? ` · ${work.word}` : ""}`,
    tooltip: hoverOf(followed, work?.line),
    warns: Boolean(usage.warning) || usage.used > usage.size,
  };
}

function hoverOf({ session, usage }: Followed, work: string | undefined): vscode.MarkdownString {
  const rows = kindsOf(session.byKind).map(({ label, tokens }) => {
    const bar = "█".repeat(Math.round((BAR_CELLS * tokens) / Math.max(session.usage.used, tokens))) || "▏";
    return `| ${escaped(label)} | ${figure(tokens)} | ${bar} |`;
  });
  const target = encodeURIComponent(JSON.stringify([{ sessionId: session.sessionId }]));
  const links = Object.entries(ACTIONS).map(([command, label]) => `[${label}](command:${command}?${target})`);
  const paragraphs = [
    `#### ${escaped(nameOf(session))}`,
    escaped(joined(fullness(usage), session.agent, session.model.name)),
    work,
    usage.warning && `$(warning) ${escaped(inert(usage.warning, 500))}`,
    rows.length && ["| In the window | Tokens | |", "|:--|--:|:--|", ...rows].join("\n"),
    "---",
    [...links, "[$(eye) Switch](command:sidecar.follow)"].join(" &nbsp; "),
  ];
  const hover = new vscode.MarkdownString(paragraphs.filter(Boolean).join("\n\n"), true);
  hover.isTrusted = { enabledCommands: [...Object.keys(ACTIONS), "sidecar.follow"] };
  return hover;
}

/** Escapes all punctuation. `appendText` would leave a bare URL to become a link. */
function escaped(line: string): string {
  return line.replace(/[!-/:-@[-`{-~]/g, "\\$&");
}
