import type { Client, Pin } from "../api";
import { inform, showWarning } from "./messages";
import { counted, inert, quoted } from "./text";

/** A rewind or a fork goes back to the pins of that time. Tells the user which of `before` are gone, and can pin them again. */
export async function offerLostPins(client: Client, sessionId: string, before: readonly Pin[]): Promise<void> {
  const session = await client.request("session/status", { sessionId });
  const lost = before.filter((pin) => !session.pins.some(({ text }) => text === pin.text));
  if (!lost.length) return;
  const keep = async () => {
    for (const pin of lost)
      await client.request("session/pin", { sessionId, ...(await sourceOf(client, sessionId, pin)) });
    inform(`Kept ${counted(lost.length, "pin")} in ${quoted(session)}.`);
  };
  const texts = lost.map(({ text }) => `“${inert(text, 60)}”`).join(", ");
  showWarning(`${quoted(session)} lacks ${counted(lost.length, "pin")} made after that point: ${texts}`, {
    [lost.length === 1 ? "Keep Pin" : "Keep Pins"]: keep,
  });
}

/** The pinned item if it is still on the branch, and otherwise its text. */
async function sourceOf(client: Client, sessionId: string, { itemId, text }: Pin) {
  const page = itemId && (await client.request("transcript/read", { sessionId, fromItem: itemId, toItem: itemId }));
  return page && page.itemIds.length ? { itemId } : { text };
}
