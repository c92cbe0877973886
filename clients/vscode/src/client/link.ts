import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { setTimeout as delay } from "node:timers/promises";
import type * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { ClientOptions, Method, Params, Result } from "../api";
import { Failure, messageOf, refusalOf } from "./errors";
import { endProgram } from "./processes";

const START_TIMEOUT_MS = 60_000;
const LAST_WORDS_MS = 5000;

/** One run of `sidecar connect`. It never restarts: `ReconnectingClient` makes a new one. */
export class Link extends lsp.LanguageClient {
  /** Resolves when the process has ended. */
  readonly ended: Promise<void>;
  private lastWords = "";

  constructor(
    private readonly forwarder: ChildProcessWithoutNullStreams,
    log: vscode.LogOutputChannel,
    private readonly complete: ClientOptions["complete"],
  ) {
    super("sidecar", "Sidecar", () => Promise.resolve(forwarder), {
      outputChannel: log,
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: lsp.ErrorAction.Continue, handled: true }),
        closed: () => ({ action: lsp.CloseAction.DoNotRestart, handled: true, message: "The connection ended." }),
      },
    });
    this.ended = new Promise((resolve) => forwarder.once("close", () => resolve()));
    forwarder.stderr.on("data", (chunk: Buffer) => (this.lastWords = chunk.toString().trim().slice(-500)));
    if (complete) this.onRequest("model/complete", complete);
  }

  /** Whether the daemon left on purpose. The exit status is the same as when it dies. */
  get wasStopped(): boolean {
    return /daemon (was|has) stopped/.test(this.lastWords);
  }

  /** The daemon serves no language, so none of the library's editor features apply. */
  override registerFeature(): void {}

  /** Failures reach the user once, through the caller. The library would add a notification of its own. */
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }

  protected override fillInitializeParams(params: lsp.InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = { sidecar: { complete: this.complete !== undefined } };
  }

  async open(): Promise<void> {
    const timer = setTimeout(() => endProgram(this.forwarder), START_TIMEOUT_MS);
    try {
      await Promise.race([this.start(), this.ended.then(() => Promise.reject(new Error("it exited")))]);
    } catch (error) {
      endProgram(this.forwarder);
      // A write can fail before the program's complaint has been read.
      await Promise.race([this.ended, delay(LAST_WORDS_MS)]);
      throw new Failure("unavailable", `"sidecar connect" did not start: ${this.lastWords || messageOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  async call<M extends Method>(method: M, params: Params<M>, token?: vscode.CancellationToken): Promise<Result<M>> {
    try {
      // The library would take an undefined token for a second positional parameter.
      return await (token
        ? this.sendRequest<Result<M>>(method, params, token)
        : this.sendRequest<Result<M>>(method, params));
    } catch (error) {
      const refusal = refusalOf(error);
      if (refusal) throw refusal;
      // A TypeError means params that are not JSON, and says nothing about the connection.
      if (error instanceof TypeError) throw new Failure("invalidParams", error.message);
      await this.close();
      throw new Failure("connectionLost", `The daemon went away during ${method}, which may have been carried out.`);
    }
  }

  async close(): Promise<void> {
    await this.dispose().catch(() => undefined);
    endProgram(this.forwarder);
    await this.ended;
  }
}
