/** `@sidecar`. It reaches the daemon through the public API alone, as another extension would. */

import * as vscode from "vscode";
import type { Client, CompleteParams, CompleteResult, SidecarApi } from "../api";
import { messageOf } from "../client/errors";
import { settings } from "../settings";
import { inert, outcomeOf } from "../ui/text";
import { runLoop } from "./loop";
import { callModel } from "./model";
import { appendPrompt, newThread, promptOf, type Thread, threadOf } from "./thread";

const TITLE_LENGTH = 60;

export function registerParticipant(sidecar: SidecarApi): vscode.Disposable {
  const chat = new Chat(sidecar);
  const participant = vscode.chat.createChatParticipant("sidecar.chat", chat.answer);
  participant.iconPath = new vscode.ThemeIcon("layers");
  return vscode.Disposable.from(participant, chat.client);
}

class Chat {
  readonly client: Client;
  /** The model that each session last used, which also writes its summaries. */
  private readonly models = new Map<string, vscode.LanguageModelChat>();

  constructor(private readonly sidecar: SidecarApi) {
    this.client = sidecar.connect({ complete: this.summarize });
  }

  private readonly summarize = async (
    params: CompleteParams,
    token: vscode.CancellationToken,
  ): Promise<CompleteResult> => {
    const model = this.models.get(params.sessionId);
    if (!model) throw new Error("This window has no model for the session.");
    const reply = await callModel(model, params, token);
    // `vscode.lm` does not say why a reply ended.
    return {
      text: reply.content ?? "",
      stopReason: reply.tool_calls || token.isCancellationRequested ? "other" : "stop",
    };
  };

  readonly answer: vscode.ChatRequestHandler = async (request, context, stream, token) => {
    const { client } = this;
    let thread = threadOf(context);
    try {
      thread = await this.open(request, request.command === "join" ? await this.followedThread() : thread);
      const { sessionId } = thread;
      if (request.command === "compact") {
        const params = { sessionId, instructions: request.prompt || undefined };
        stream.markdown(
          new vscode.MarkdownString().appendText(outcomeOf(await client.request("context/compact", params, token))),
        );
      } else if (request.command === "join" && !request.prompt) {
        stream.markdown(`This chat now continues session \`${sessionId}\`.`);
      } else {
        await client.request("turn/begin", { sessionId });
        try {
          thread = await appendPrompt(client, thread, context, await promptOf(request));
          await runLoop({ client, sessionId, request, stream, token });
        } finally {
          await client.request("turn/end", { sessionId });
        }
      }
      return { metadata: thread };
    } catch (error) {
      const errorDetails = token.isCancellationRequested ? undefined : { message: inert(messageOf(error), 1000) };
      return { metadata: thread, errorDetails };
    }
  };

  private async open({ model, prompt }: vscode.ChatRequest, thread: Thread | undefined): Promise<Thread> {
    const { sessionId } = await this.client.request("session/open", {
      dialect: "openai-chat",
      // `maxInputTokens` has the room for the reply taken off already.
      model: { name: model.id, contextWindow: model.maxInputTokens, maxOutputTokens: 0 },
      options: settings.chatOptions(),
      ...(thread
        ? { sessionId: thread.sessionId }
        : { title: titleOf(prompt), agent: "@sidecar", workspace: this.sidecar.workspace }),
    });
    this.models.set(sessionId, model);
    await this.sidecar.follow(sessionId);
    return thread ?? newThread(sessionId);
  }

  private async followedThread(): Promise<Thread> {
    const sessionId = this.sidecar.followed;
    if (!sessionId) throw new Error('No session is followed. Run "Sidecar: Follow Session" first.');
    const { dialect } = await this.client.request("session/status", { sessionId });
    if (dialect !== "openai-chat") throw new Error(`This chat speaks openai-chat, and that session ${dialect}.`);
    const { itemIds } = await this.client.request("transcript/read", { sessionId, newestFirst: true, limit: 1 });
    return { ...newThread(sessionId), lastItem: itemIds[0] ?? 0 };
  }
}

/** Whole words only: half of a pasted secret would escape a later redaction of it. */
function titleOf(prompt: string): string {
  const start = prompt.trim().slice(0, TITLE_LENGTH + 1);
  return start.length > TITLE_LENGTH ? start.replace(/\S*$/, "").trimEnd() : start;
}
