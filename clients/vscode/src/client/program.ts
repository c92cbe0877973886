import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { settings } from "../settings";
import { Failure, messageOf } from "./errors";

export async function startForwarder(): Promise<ChildProcessWithoutNullStreams> {
  const program = settings.path();
  try {
    // Not in the workspace: a relative path, a relative entry of PATH, or Windows would find its files first.
    const child = spawn(program.replace(/^~(?=[/\\])/, homedir), ["connect"], { cwd: homedir(), windowsHide: true });
    await once(child, "spawn");
    return child;
  } catch (error) {
    throw new Failure(
      "notInstalled",
      `Cannot run "${program}". Install it with "pipx install ." in a clone of context-sidecar, ` +
        `or set sidecar.path to where it is. (${messageOf(error)})`,
    );
  }
}
