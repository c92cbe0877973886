/** Finding and starting the `sidecar` program. */

import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { settings } from "../settings";
import { Failure } from "./errors";

const GREETING = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { capabilities: {} } });

/** The program's absolute path. It is never looked for in the workspace, whose files may be anyone's. */
export function programPath(): string {
  const name = settings.path().replace(/^~(?=[/\\])/, homedir);
  // pipx installs into the last of these, which a desktop session often lacks on its PATH.
  const searched = [...(process.env.PATH ?? "").split(path.delimiter), ".local/bin"];
  const isBare = path.basename(name) === name;
  const suffixes = process.platform === "win32" ? [".exe", ""] : [""];
  const found = (isBare ? searched : [""])
    .flatMap((folder) => suffixes.map((suffix) => path.resolve(homedir(), folder, name + suffix)))
    .find(existsSync);
  if (found) return found;
  throw cannotRun(isBare ? "it is not on the PATH" : "there is no such file");
}

export async function startProgram(...args: string[]): Promise<ChildProcessWithoutNullStreams> {
  const child = spawn(programPath(), args, { cwd: homedir(), windowsHide: true });
  await once(child, "spawn").catch(() => Promise.reject(cannotRun("it is not a program that can be started")));
  return child;
}

/** Resolves once something else has started the daemon. Rejects if it is aborted, or the program cannot wait. */
export async function awaitDaemon(signal: AbortSignal): Promise<void> {
  const waiter = await startProgram("connect", "--wait");
  try {
    waiter.stdin.on("error", () => undefined).write(`Content-Length: ${GREETING.length}\r\n\r\n${GREETING}`);
    const exited = once(waiter, "close").then(() => Promise.reject(new Error("It stopped waiting.")));
    await Promise.race([once(waiter.stdout, "data", { signal }), exited]);
  } finally {
    waiter.kill();
  }
}

function cannotRun(cause: string): Failure {
  const advice = 'Install it with "pipx install ." in a clone of context-sidecar, or set sidecar.path to where it is.';
  return new Failure("notInstalled", `Cannot run "${settings.path()}": ${cause}. ${advice}`);
}
