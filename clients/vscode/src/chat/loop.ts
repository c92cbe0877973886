/** An agent's loop on the sidecar: prepare, call the model, append its reply, run its tools. */

import * as vscode from "vscode";
import type { Client } from "../api";
import { messageOf } from "../client/errors";
import { callModel, inputOf, type Message, type ToolCall, type ToolDefinition } from "./model";

const MOST_ROUNDS = 50;

export interface Turn {
  client: Client;
  sessionId: string;
  request: vscode.ChatRequest;
  stream: vscode.ChatResponseStream;
  token: vscode.CancellationToken;
}

export async function runLoop(turn: Turn): Promise<void> {
  const { client, sessionId, request, token } = turn;
  const recall = (await client.request("recall/tools", { sessionId })).tools as ToolDefinition[];
  const attached = attachedTools(request).filter((tool) => !isAmong(recall, tool.function.name));
  const append = (message: Message) => client.request("session/append", { sessionId, messages: [message] });

  for (let round = 0; round < MOST_ROUNDS; round++) {
    const reply = await nextReply(turn, [...recall, ...attached]);
    await append(reply);
    if (!reply.tool_calls) return;
    for (const call of reply.tool_calls) {
      // The daemon fills in for the calls that are left without a result.
      if (token.isCancellationRequested) return;
      const content = await runTool(turn, call, isAmong(attached, call.function.name)).catch(messageOf);
      await append({ role: "tool", tool_call_id: call.id, content });
    }
  }
  turn.stream.markdown(`\n\nStopped after ${MOST_ROUNDS} rounds of tool calls. Write again to go on.`);
}

async function nextReply({ client, sessionId, request, stream, token }: Turn, tools: ToolDefinition[]) {
  for (;;) {
    const { messages } = await client.request("context/prepare", { sessionId, tools }, token);
    try {
      // A plain string is untrusted Markdown, in which VS Code runs no command link.
      return await callModel(request.model, { messages, tools }, token, (text) => stream.markdown(text));
    } catch (error) {
      if (token.isCancellationRequested) throw error;
      // This ends: `retry` is true only while the daemon can make the request smaller.
      const { retry } = await client.request("context/report", { sessionId, error: { body: messageOf(error) } });
      if (!retry) throw error;
    }
  }
}

/** Any name that the user did not attach goes to the daemon, which refuses all but its own. */
async function runTool({ client, sessionId, request, stream, token }: Turn, call: ToolCall, isAttached: boolean) {
  const { name } = call.function;
  if (!isAttached) {
    stream.progress("Reading back");
    return (await client.request("recall/call", { sessionId, name, arguments: call.function.arguments }, token)).text;
  }
  const options = { input: inputOf(call), toolInvocationToken: request.toolInvocationToken };
  const { content } = await vscode.lm.invokeTool(name, options, token);
  return content.map(textOfPart).join("\n");
}

/** A tool's result is text in this dialect, so an image or other binary data is only named. */
function textOfPart(part: unknown): string {
  if (part instanceof vscode.LanguageModelTextPart) return part.value;
  // `LanguageModelDataPart`, which the oldest VS Code that we support does not export.
  const { data, mimeType } = part as { data?: unknown; mimeType?: string };
  if (!ArrayBuffer.isView(data)) return JSON.stringify(part);
  if (/^text\/|[/+](json|xml)\b/.test(mimeType ?? "")) return new TextDecoder().decode(data as Uint8Array);
  return `(${mimeType ?? "data"} of ${data.byteLength.toLocaleString("en")} bytes, not shown)`;
}

/** The tools that the user named with `#`. */
function attachedTools(request: vscode.ChatRequest): ToolDefinition[] {
  return vscode.lm.tools
    .filter((tool) => request.toolReferences.some(({ name }) => name === tool.name))
    .map(({ name, description, inputSchema }) => ({
      type: "function",
      function: { name, description, parameters: inputSchema },
    }));
}

function isAmong(tools: ToolDefinition[], name: string): boolean {
  return tools.some((tool) => tool.function.name === name);
}
