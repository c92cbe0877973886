// Another author's extension, as the tests need it: a scripted model, a tool, and a way to call the sidecar's API.
// It also stands in for Copilot Chat, without whose default participant and model the chat view sends nothing.

const fs = require("node:fs");
const net = require("node:net");
const vscode = require("vscode");

const AsyncFunction = (async () => {}).constructor;
const MODEL = {
  id: "scripted",
  name: "Scripted",
  family: "scripted",
  version: "1",
  maxInputTokens: 20000,
  maxOutputTokens: 2000,
  capabilities: { toolCalling: true },
  isDefault: true,
  isUserSelectable: true,
};

/** `replies` are what the model will say, and `requests` what it was sent. Tests keep their own values here too. */
const state = { replies: [], requests: [] };

async function respond(_model, messages, options, progress) {
  state.requests.push({
    messages: messages.map(({ role, content }) => ({
      role: vscode.LanguageModelChatMessageRole[role],
      parts: content.map(described),
    })),
    tools: (options.tools ?? []).map(({ name }) => name),
  });
  const { text, call, error, hangs } = state.replies.shift() ?? {
    error: "The script has no more replies.",
  };
  if (error) throw new Error(error);
  if (text) progress.report(new vscode.LanguageModelTextPart(text));
  if (call)
    progress.report(
      new vscode.LanguageModelToolCallPart(call.id, call.name, call.input),
    );
  if (hangs) await new Promise(() => {});
}

function described(part) {
  if (part instanceof vscode.LanguageModelToolCallPart)
    return { call: part.callId, name: part.name };
  if (part instanceof vscode.LanguageModelToolResultPart)
    return { result: part.callId, text: part.content[0].value };
  return { text: part.value };
}

/** Each connection sends the body of an async function, and gets back its value or its error. */
function serve(socketPath, sidecar) {
  fs.rmSync(socketPath, { force: true });
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    const chunks = [];
    socket.on("error", () => {});
    socket.on("data", (chunk) => chunks.push(chunk));
    socket.on("end", async () => {
      try {
        const { body, args } = JSON.parse(Buffer.concat(chunks));
        const value = await new AsyncFunction(
          "vscode",
          "sidecar",
          "state",
          "args",
          body,
        )(vscode, sidecar, state, args);
        socket.end(JSON.stringify({ value }));
      } catch (error) {
        socket.end(JSON.stringify({ error: String(error) }));
      }
    });
  });
  server.listen(socketPath);
}

exports.activate = () => {
  vscode.chat.createChatParticipant("probe.default", () => ({}));
  vscode.lm.registerLanguageModelChatProvider("copilot", {
    provideLanguageModelChatInformation: () => [MODEL],
    provideLanguageModelChatResponse: respond,
    provideTokenCount: async () => 1,
  });
  vscode.lm.registerTool("probe_weather", {
    invoke: ({ input }) =>
      new vscode.LanguageModelToolResult([
        new vscode.LanguageModelTextPart(`Rain in ${input.city}.`),
        ...(input.map
          ? [
              new vscode.LanguageModelDataPart(
                new Uint8Array(300000),
                "image/png",
              ),
            ]
          : []),
      ]),
  });
  const sidecar = vscode.extensions.getExtension(
    "context-sidecar.context-sidecar",
  ).exports;
  serve(`${vscode.workspace.workspaceFolders[0].uri.fsPath}.sock`, sidecar);
};
