/** Finds, starts and ends a program. On Windows it may be a batch file, such as pyenv's and Scoop's shims. */

import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn, spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";

const ON_WINDOWS = process.platform === "win32";
const EXTENSIONS = [".exe", ".cmd", ".bat"];
const LINE_VARIABLE = "_SIDECAR_COMMAND";

/** Returns an absolute path. Relative ones start at home, never in the workspace, whose files may be anyone's. */
export function findProgram(name: string): string | undefined {
  const onPath = (process.env.PATH ?? "").split(path.delimiter).map((folder) => folder.replace(/^"(.*)"$/, "$1"));
  // pipx and uv install into ~/.local/bin, which a desktop session often lacks on its PATH.
  const folders = path.basename(name) === name ? [...onPath, ".local/bin"] : [""];
  const suffixes = ON_WINDOWS && !EXTENSIONS.includes(path.extname(name).toLowerCase()) ? EXTENSIONS : [""];
  return folders
    .flatMap((folder) => suffixes.map((suffix) => path.resolve(homedir(), folder, name + suffix)))
    .find(isFile);
}

/** The program gets exactly these arguments. */
export function spawnProgram(program: string, args: string[]): ChildProcessWithoutNullStreams {
  const options = { cwd: homedir(), windowsHide: true };
  if (!ON_WINDOWS || !/\.(cmd|bat)$/i.test(program)) return spawn(program, args, options);
  // Only cmd.exe runs a batch file. It expands variables once, so a `%` in the value of this one stays as it is.
  const env = { ...process.env, [LINE_VARIABLE]: [`"${program}"`, ...args.map(quotedForBatch)].join(" ") };
  const flags = ["/d", "/v:off", "/s", "/c", `"%${LINE_VARIABLE}%"`];
  return spawn(systemProgram("cmd.exe"), flags, { ...options, env, windowsVerbatimArguments: true });
}

/** What a batch file has started would outlive cmd.exe, so it is ended too. */
export function endProgram(child: ChildProcess): void {
  if (child.exitCode !== null || child.signalCode !== null) return;
  if (ON_WINDOWS && child.spawnfile === systemProgram("cmd.exe")) {
    spawnSync(systemProgram("taskkill.exe"), ["/t", "/f", "/pid", String(child.pid)], { windowsHide: true });
  }
  child.kill();
}

/** Refuses what could end the quoted text, either itself or through a variable that the batch file expands. */
function quotedForBatch(argument: string): string {
  if (/["%\r\n]/.test(argument)) throw new Error("A batch file cannot be given a quote, a % or a line break.");
  return /^[\w-]+$/.test(argument) ? argument : `"${argument.replace(/\\+$/, "$&$&")}"`;
}

function systemProgram(name: string): string {
  return path.join(process.env.SystemRoot ?? "C:\\Windows", "System32", name);
}

function isFile(file: string): boolean {
  try {
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
