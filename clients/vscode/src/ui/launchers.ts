/** The commands of a first run. Each starts `sidecar` in a terminal, where the user sees what it does. */

import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { endProgram } from "../client/processes";
import { programPath, startProgram } from "../client/program";
import { workspacePath } from "../settings";
import { type Following, startedHere } from "./following";
import { inform, reportingErrors } from "./messages";

const AGENTS = {
  claude: "Claude Code",
  codex: "Codex",
  gemini: "Gemini CLI",
  opencode: "opencode",
  pi: "pi",
  qwen: "Qwen Code",
};
const ICON = new vscode.ThemeIcon("layers");

export function registerLaunchers(following: Following): vscode.Disposable {
  const proxy = new ProxyTerminal();
  const commands = {
    runAgent: async () => {
      const command = await askForAgent();
      if (!command) return;
      await following.followNext(startedHere());
      runInTerminal(command.split(" ", 1).join(), `run -- ${command}`);
    },
    importLogs: async () => {
      await following.followNext(startedHere());
      runInTerminal("Import", "import");
    },
    demo: async () => {
      const name = `demo-${Date.now().toString(36)}`;
      await following.followNext(({ sessionId }) => sessionId === name);
      runInTerminal("Demo", `demo --keep ${name}`);
    },
    copyProxyUrl: async () => {
      const url = await proxy.url();
      if (!url) return;
      // The proxy cannot tell in which folder an agent works.
      await following.followNext(({ workspace, parentId, forkedFrom }) => !workspace && !parentId && !forkedFrom);
      await vscode.env.clipboard.writeText(url);
      inform("Copied your agent's base URL. It works until you close the proxy's terminal.");
    },
  };
  return vscode.Disposable.from(
    proxy,
    ...Object.entries(commands).map(([name, run]) =>
      vscode.commands.registerCommand(`sidecar.${name}`, () => reportingErrors(run)),
    ),
  );
}

async function askForAgent(): Promise<string | undefined> {
  const title = "Run an agent through the sidecar";
  const other = {
    label: "Another command…",
    description: "With your own arguments, or any agent that takes a base URL",
  };
  const known = Object.entries(AGENTS).map(([command, label]) => ({ label, description: command }));
  const chosen = await vscode.window.showQuickPick([...known, other], { title });
  if (chosen !== other) return chosen?.description;
  const prompt = "The command, as you would type it in a terminal.";
  return (await vscode.window.showInputBox({ title, prompt, placeHolder: "claude --continue" }))?.trim();
}

/** In the user's shell, which has their keys. `rest` is ours, or what the user typed for that shell. */
function runInTerminal(name: string, rest: string): void {
  const line = `${forShell(programPath())} ${rest}`;
  const terminal = vscode.window.createTerminal({ name: `Sidecar: ${name}`, cwd: workspacePath(), iconPath: ICON });
  terminal.show();
  terminal.sendText(line);
}

function forShell(program: string): string {
  if (/^[\w./-]+$/.test(program)) return program;
  if (/(pwsh|powershell)(\.exe)?$/i.test(vscode.env.shell)) return `& '${program.replace(/['‘’‚‛]/g, "$&$&")}'`;
  return /cmd\.exe$/i.test(vscode.env.shell) ? `"${program}"` : `'${program.replaceAll("'", "'\\''")}'`;
}

/** `sidecar proxy`, for as long as its terminal is open. It runs without a shell, so that its URL can be read. */
class ProxyTerminal implements vscode.Disposable {
  private running: { url: string; terminal: vscode.Terminal } | undefined;

  /** Starts it if need be. Undefined if the user declines. */
  async url(): Promise<string | undefined> {
    this.running ??= await this.start();
    return this.running?.url;
  }

  dispose(): void {
    this.running?.terminal.dispose();
  }

  private async start() {
    const upstream = await vscode.window.showInputBox({
      title: "Start the proxy",
      prompt: "Your provider's address. Leave it empty for Anthropic's or OpenAI's own API.",
      placeHolder: "http://127.0.0.1:11434",
    });
    if (upstream === undefined) return undefined;
    const child = await startProgram("proxy", ...(upstream.trim() ? [`--upstream=${upstream.trim()}`] : []));
    process.once("exit", () => endProgram(child));
    const output = new vscode.EventEmitter<string>();
    const closed = new vscode.EventEmitter<void>();
    const lines: string[] = [];
    const print = (line: string) => output.fire(`${line}\r\n`);
    const url = await new Promise<string>((resolve, reject) => {
      createInterface(child.stdout).once("line", resolve);
      createInterface(child.stderr).on("line", (line) => (this.running ? print(line) : lines.push(line)));
      child.once("close", () => {
        reject(new Error(`The proxy did not start. ${lines.at(-1) ?? ""}`));
        this.running = undefined;
        closed.fire();
      });
    });
    const pty: vscode.Pseudoterminal = {
      onDidWrite: output.event,
      onDidClose: closed.event,
      open: () => [url, ...lines].forEach(print),
      close: () => endProgram(child),
      handleInput: (keys) => {
        if (keys === "\x03") endProgram(child);
      },
    };
    const terminal = vscode.window.createTerminal({ name: "Sidecar: Proxy", pty, iconPath: ICON });
    terminal.show(true);
    return { url, terminal };
  }
}
