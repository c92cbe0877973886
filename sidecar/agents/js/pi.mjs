// The pi extension of `sidecar run`.
import divert from "./divert.cjs";

export default function (pi) {
  divert.install();
  const { name, command, args } = divert.settings.mcp;
  const env = { SIDECAR_RECALL_URL: process.env.SIDECAR_RECALL_URL };
  const hasMcp = !["--no-mcp", "--no-extensions", "-ne"].some((flag) => process.argv.includes(flag));
  if (hasMcp) pi.registerMcpServer?.(name, { command, args, env, exposure: "direct" });

  const isProxied = (model) => /^(anthropic-messages|openai-completions|google-generative-ai|google-vertex|.*-responses)$/.test(model?.api);
  pi.on("before_provider_headers", (event, { model }) => {
    if (isProxied(model) && model.contextWindow) event.headers["x-sidecar-agent-window"] = String(model.contextWindow);
  });
  // pi still compacts when asked to, and after an overflow.
  pi.on("session_before_compact", (event, { model }) => {
    return event.reason === "threshold" && isProxied(model) ? { cancel: true } : undefined;
  });
}
