// Node loads this into every process under the agent, the user's own programs too. It acts only in the agent's package.
"use strict";

const fs = require("fs");
const path = require("path");

function agentScript() {
  if (!process.env.SIDECAR_DIVERSION || !process.argv[1] || !fs.existsSync(process.argv[1])) return undefined;
  const script = fs.realpathSync(process.argv[1]);
  return script.split(path.sep).includes(JSON.parse(process.env.SIDECAR_DIVERSION).package) ? script : undefined;
}

const script = agentScript();
if (script) {
  const { diverted, install, settings } = require("./divert.cjs");
  install();
  if (settings.package === "gemini-cli") require("./gemini.cjs")(script);
  // Qwen Code calls the fetch of an undici that it bundles.
  const chunks = path.join(path.dirname(script), "chunks");
  for (const name of fs.existsSync(chunks) ? fs.readdirSync(chunks) : []) {
    if (!/^undici-\w+\.js$/.test(name)) continue;
    import(require("url").pathToFileURL(path.join(chunks, name))).then(({ default: undici }) => {
      if (undici && undici.fetch) undici.fetch = diverted(undici.fetch);
    });
  }
}
