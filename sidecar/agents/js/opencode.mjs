// The opencode plugin of `sidecar run`.
import divert from "./divert.cjs";

export const Sidecar = async () => {
  divert.install();
  for (const name of process.env.SIDECAR_STARTUP_VARIABLES.split(" ")) delete process.env[name];
  let firstProvider;
  return {
    "chat.headers": async ({ model, message }, { headers }) => {
      // A title is asked for first, and may come from another provider than the one that --upstream replaces.
      firstProvider ??= message.model.providerID;
      if (model.providerID !== firstProvider) headers[divert.OWN_UPSTREAM] = "1";
      const window = model.limit?.input || model.limit?.context;
      if (window) headers["x-sidecar-agent-window"] = String(window);
    },
  };
};
