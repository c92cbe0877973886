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
  return content
    .map((part) => (part instanceof vscode.LanguageModelTextPart ? part.value : JSON.stringify(part)))
    .join("\n");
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
