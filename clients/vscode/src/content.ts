type Content = string | { text?: unknown }[] | null;

/** The words of a message. In every dialect, its content is a string or a list of parts of which some have `text`. */
export function textOf(message: unknown): string {
  const { parts, content = parts } = message as { content?: Content; parts?: Content };
  if (!Array.isArray(content)) return content ?? "";
  return content.flatMap(({ text }) => (typeof text === "string" ? [text] : [])).join("\n");
}
