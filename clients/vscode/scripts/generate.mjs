// Writes src/protocol.ts from the daemon's schema.

import { readFile, writeFile } from "node:fs/promises";
import { compile } from "json-schema-to-typescript";

const schema = JSON.parse(await readFile(new URL("../../../protocol/schema.json", import.meta.url), "utf8"));

const record = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const mapped = (table, convert) => Object.fromEntries(Object.entries(table).map(([key, row]) => [key, convert(row)]));

// LSP defines this one, so the schema leaves it out.
const documentContent = { params: record({ uri: { type: "string" } }), result: record({ text: { type: "string" } }) };
const requests = { ...schema.requests, "workspace/textDocumentContent": documentContent };

const root = record({
  requests: { title: "Requests", ...record(mapped(requests, record)) },
  hostRequests: { title: "HostRequests", ...record(mapped(schema.hostRequests, record)) },
  notifications: { title: "Notifications", ...record(mapped(schema.notifications, ({ params }) => params)) },
  errorData: schema.errors.data,
  options: schema.options,
});

// The generator reads an older draft of JSON Schema, and takes `{}`, which allows anything, for an empty object.
function forGenerator(key, value) {
  if (value?.prefixItems) return { ...value, prefixItems: undefined, items: value.prefixItems };
  const isAnything =
    key !== "properties" && value?.constructor === Object && Object.keys(value).every((each) => each === "default");
  if (isAnything && key !== "default") return { tsType: "unknown" };
  if (value?.type === "object" && !value.properties && !value.additionalProperties)
    return { ...value, additionalProperties: true };
  return value;
}

const types = await compile(JSON.parse(JSON.stringify({ ...root, $defs: schema.$defs }), forGenerator), "Protocol", {
  additionalProperties: false,
  bannerComment: "// Generated from protocol/schema.json by scripts/generate.mjs.",
});
await writeFile(new URL("../src/protocol.ts", import.meta.url), types);
