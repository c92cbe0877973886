/** Finding and starting the `sidecar` program. */

import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import * as path from "node:path";
import { settings } from "../settings";
import { Failure } from "./errors";
import { endProgram, findProgram, spawnProgram } from "./processes";

const GREETING = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params: { capabilities: {} } });

export function programPath(): string {
  const name = settings.path().replace(/^~(?=[/\\])/, homedir);
  const found = findProgram(name);
  if (found) return found;
  throw cannotRun(path.basename(name) === name ? "it is not on the PATH" : "there is no such file");
}

export async function startProgram(...args: string[]): Promise<ChildProcessWithoutNullStreams> {
  const child = spawnProgram(programPath(), args);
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
    endProgram(waiter);
  }
}

function cannotRun(cause: string): Failure {
  const advice = 'Install it with "pipx install ." in a clone of context-sidecar, or set sidecar.path to where it is.';
  return new Failure("notInstalled", `Cannot run "${settings.path()}": ${cause}. ${advice}`);
}
