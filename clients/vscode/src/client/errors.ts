import { ErrorCodes, LSPErrorCodes, ResponseError } from "vscode-languageclient/node";
import type { ErrorData, SidecarError } from "../api";

export class Failure extends Error implements SidecarError {
  override readonly name = "SidecarError";

  constructor(
    readonly reason: SidecarError["reason"],
    message: string,
    readonly data?: ErrorData,
  ) {
    super(message);
  }
}

/** The daemon is an earlier release, which lacks what was asked for. */
export class Outdated extends Failure {
  constructor(data?: ErrorData) {
    const advice = 'Update context-sidecar, and run "sidecar stop" so that the new one starts.';
    super("invalidParams", `The running sidecar daemon is too old for this. ${advice}`, data);
  }
}

export function hasReason(error: unknown, reason: SidecarError["reason"]): error is Failure {
  return error instanceof Failure && error.reason === reason;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Every refusal by the daemon carries `data`. Any other error is the library's own. */
export function refusalOf(error: unknown): Failure | undefined {
  if (!(error instanceof ResponseError)) return undefined;
  const data = error.data as ErrorData | undefined;
  if (error.code === ErrorCodes.MethodNotFound) return new Outdated(data);
  if (data?.reason) return new Failure(data.reason, error.message, data);
  return error.code === LSPErrorCodes.RequestCancelled ? new Failure("cancelled", error.message) : undefined;
}
