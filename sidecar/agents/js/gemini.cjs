// Gives Gemini CLI the recall tools for one run. It has no option for that, so this calls its `Config` class.
"use strict";

const fs = require("fs");
const { pathToFileURL } = require("url");
const { settings } = require("./divert.cjs");

// A switch of an administrator, an untrusted folder, and any rule of the user still apply.
function addRecall(config, core) {
  if (!config.getMcpEnabled() || config.getRemoteAdminSettings()?.mcpSetting) return;
  const { name, command, args } = settings.mcp;
  const env = { SIDECAR_RECALL_URL: process.env.SIDECAR_RECALL_URL };
  config.setMcpServers({ ...config.getMcpServers(), [name]: { command, args, env } });
  const rule = { toolName: `mcp_${name}_*`, mcpName: name, decision: "allow", source: "sidecar run" };
  config.getPolicyEngine().addRule({ ...rule, priority: core.EXTENSION_POLICY_TIER });
}

function extend(core) {
  const prototype = core.Config.prototype;
  const { initialize } = prototype;
  prototype.initialize = function (...args) {
    if (!this.isInitialized()) addRecall(this, core);
    return initialize.apply(this, args);
  };
  // It cuts old tool results by their size, whatever usage the replies report. After that, a resume loses the first prompt.
  if (core.GeminiClient) core.GeminiClient.prototype.tryMaskToolOutputs = async () => {};
}

// The package holds several builds of its core, and the entry script names the one in use.
module.exports = async function install(script) {
  const found = /import\("(\.\/dist-\w+\.js)"\)/.exec(fs.readFileSync(script, "utf8"));
  const core = found && (await import(new URL(found[1], pathToFileURL(script))));
  const needed = ["isInitialized", "getMcpEnabled", "getRemoteAdminSettings", "setMcpServers", "getPolicyEngine"];
  if (needed.every((method) => core?.Config?.prototype[method])) extend(core);
};
