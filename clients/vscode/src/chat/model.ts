/** `vscode.lm` behind the `openai-chat` dialect, so that the user can change models in the middle of a chat. */

import * as vscode from "vscode";
import { textOf } from "../content";

export interface ToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
}

export interface ToolDefinition {
  type: "function";
  function: { name: string; description: string; parameters?: object };
}

export interface Message {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  content: string | null;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
}

export interface ModelRequest {
  messages: unknown[];
  tools?: unknown;
}

/** Once cancelled, returns what has arrived so far. */
export async function callModel(
  model: vscode.LanguageModelChat,
  request: ModelRequest,
  token: vscode.CancellationToken,
  onText?: (text: string) => void,
): Promise<Message> {
  const tools = ((request.tools ?? []) as ToolDefinition[]).map(({ function: { name, description, parameters } }) => ({
    name,
    description,
    inputSchema: parameters,
  }));
  const response = await model.sendRequest((request.messages as Message[]).map(converted), { tools }, token);
  let content = "";
  const calls: ToolCall[] = [];
  for await (const part of untilCancelled(response.stream, token)) {
    if (part instanceof vscode.LanguageModelTextPart) {
      content += part.value;
      onText?.(part.value);
    } else if (part instanceof vscode.LanguageModelToolCallPart) {
      const call = { name: part.name, arguments: JSON.stringify(part.input) };
      calls.push({ id: part.callId, type: "function", function: call });
    }
  }
  return calls.length
    ? { role: "assistant", content: content || null, tool_calls: calls }
    : { role: "assistant", content };
}

/** A provider may never hear of a cancellation, and the session's turn must not wait for it. */
async function* untilCancelled<T>(stream: AsyncIterable<T>, token: vscode.CancellationToken): AsyncGenerator<T> {
  const parts = stream[Symbol.asyncIterator]();
  while (!token.isCancellationRequested) {
    let listener: vscode.Disposable | undefined;
    const next = await new Promise<IteratorResult<T> | undefined>((resolve, reject) => {
      listener = token.onCancellationRequested(() => resolve(undefined));
      parts.next().then(resolve, reject);
    }).finally(() => void listener?.dispose());
    if (!next || next.done) return;
    yield next.value;
  }
}

/** `vscode.lm` has two roles, so system text and tool results go as the user's. */
function converted(message: Message): vscode.LanguageModelChatMessage {
  const text = new vscode.LanguageModelTextPart(textOf(message));
  if (message.tool_call_id !== undefined) {
    return vscode.LanguageModelChatMessage.User([new vscode.LanguageModelToolResultPart(message.tool_call_id, [text])]);
  }
  if (message.role !== "assistant") return vscode.LanguageModelChatMessage.User([text]);
  const calls = (message.tool_calls ?? []).map(
    (call) => new vscode.LanguageModelToolCallPart(call.id, call.function.name, inputOf(call)),
  );
  return vscode.LanguageModelChatMessage.Assistant(text.value ? [text, ...calls] : calls);
}

/** A session that another host began may hold arguments that its model left unfinished. */
export function inputOf(call: ToolCall): object {
  try {
    return JSON.parse(call.function.arguments) as object;
  } catch {
    return {};
  }
}
