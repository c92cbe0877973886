/** The words of a message. In every dialect, `content` is a string or a list of parts of which some have `text`. */
export function textOf(message: unknown): string {
  const { content } = message as { content?: string | { text?: unknown }[] | null };
  if (!Array.isArray(content)) return content ?? "";
  return content.flatMap(({ text }) => (typeof text === "string" ? [text] : [])).join("\n");
}
