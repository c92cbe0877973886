// Sends an agent's model requests to the proxy. The route names the base URL that the agent addressed.
"use strict";

const settings = JSON.parse(process.env.SIDECAR_DIVERSION);
// By vendor, the part of a path that follows the base URL.
const ENDPOINTS = {
  anthropic: /\/messages$/,
  openai: /\/(chat\/completions|responses)$/,
  google: /\/v1(alpha|beta)?1?\/(\w+\/[^/]+\/)*\w+\/[^/]+:(generateContent|streamGenerateContent|countTokens)$/,
};
const OWN_UPSTREAM = "x-sidecar-own-upstream";
const INSTALLED = Symbol.for("sidecar.diverted");

// Returns the proxy's URL for a request. --upstream replaces one provider only, the first that the agent uses, so that
// no other provider's key goes there. The choice is kept in the environment for subagents' processes.
function proxied(url, mayReplace) {
  const vendor = vendorOf(url);
  const found = ENDPOINTS[vendor].exec(url.pathname);
  let base = url.origin + url.pathname.slice(0, found.index);
  if (settings.upstream && mayReplace) {
    settings.replaced ??= url.origin;
    process.env.SIDECAR_DIVERSION = JSON.stringify(settings);
    if (settings.replaced === url.origin) base = settings.upstream[vendor];
  }
  return settings.proxy + Buffer.from(base).toString("hex") + found[0] + url.search;
}

function vendorOf(url) {
  return Object.keys(ENDPOINTS).find((vendor) => ENDPOINTS[vendor].test(url.pathname));
}

function isEndpoint(url) {
  return vendorOf(url) !== undefined && !url.href.startsWith(settings.proxy);
}

// Other services have such paths too, such as MCP servers.
function isModelRequest(url, headers, body) {
  if (!isEndpoint(url)) return false;
  if (vendorOf(url) === "anthropic") return headers.has("anthropic-version");
  return vendorOf(url) === "google" || typeof body !== "string" || body.includes('"model"');
}

// With Anthropic's threads the server keeps the history. This answer makes the agent send all of it instead.
function threadRefusal(headers, body) {
  if (!headers.get("anthropic-beta")?.includes("message-threads") || !JSON.parse(body).thread) return undefined;
  const details = { error_code: "thread_unsupported_request" };
  const error = { type: "invalid_request_error", message: "The proxy takes no thread.", details };
  return Response.json({ type: "error", error }, { status: 400 });
}

function diverted(fetch) {
  return new Proxy(fetch, {
    apply(target, self, [input, init]) {
      const address = String(input?.url ?? input);
      const isPost = (init?.method ?? input?.method)?.toUpperCase() === "POST";
      if (!isPost || !URL.canParse(address)) return target.call(self, input, init);
      const url = new URL(address);
      const headers = new Headers(init?.headers ?? input.headers);
      const mayReplace = !headers.has(OWN_UPSTREAM);
      headers.delete(OWN_UPSTREAM);
      if (!isModelRequest(url, headers, init?.body)) return target.call(self, input, init);
      const refusal = typeof init?.body === "string" && threadRefusal(headers, init.body);
      if (refusal) return Promise.resolve(refusal);
      const to = proxied(url, mayReplace);
      return target.call(self, input.url ? new input.constructor(to, input) : to, { ...init, headers: [...headers] });
    },
  });
}

// The proxy declines a websocket, and the agent falls back to HTTP.
function divertedSockets(WebSocket) {
  return new Proxy(WebSocket, {
    construct(target, [address, ...rest], subclass) {
      const url = new URL(String(address).replace(/^ws/, "http"));
      const to = url.pathname.endsWith("/responses") && isEndpoint(url) && proxied(url, true).replace(/^http/, "ws");
      return Reflect.construct(target, [to || address, ...rest], subclass);
    },
  });
}

// Wraps a global now and whenever it is replaced, as agents do to bring their own HTTP client.
function wrapGlobal(name, wrap) {
  let current = globalThis[name] && wrap(globalThis[name]);
  const set = (value) => (current = wrap(value));
  Object.defineProperty(globalThis, name, { configurable: true, enumerable: true, get: () => current, set });
}

function install() {
  if (globalThis[INSTALLED]) return;
  globalThis[INSTALLED] = true;
  wrapGlobal("fetch", diverted);
  wrapGlobal("WebSocket", divertedSockets);
}

module.exports = { OWN_UPSTREAM, diverted, install, settings };
