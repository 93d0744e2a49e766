/** Repairs a conversation from a provider's refusal of a request. */

import type { Turn } from "../turn.js";
import { sdk } from "./sdk.js";

const REFUSALS = [400, 413, 422];

/** How each API's path ends, and the field of its request that holds the history. */
const APIS = [
  { path: /\/chat\/completions$/, format: "openai-chat", field: "messages" },
  { path: /\/responses$/, format: "openai-responses", field: "input" },
  { path: /\/messages$/, format: "anthropic", field: "messages" },
  { path: /:(streamG|g)enerateContent$/, format: "gemini", field: "contents" },
  { path: /\/converse(-stream)?$/, format: "bedrock", field: "messages" },
] as const;

type Listed = { role?: string }[];

/** Says whether a part of the history was set aside, so that the request is worth sending again. */
export async function repairRejection(turn: Turn, error: unknown): Promise<boolean> {
  if (!sdk.APICallError.isInstance(error) || !REFUSALS.includes(error.statusCode ?? 0)) return false;
  const api = APIS.find(({ path }) => path.test(error.url.split("?")[0] ?? ""));
  if (!api) return false;
  const { format, field } = api;

  // A request may begin with a system prompt that the log lacks, so a message that is named is counted from the end.
  const sent = (error.requestBodyValues as Record<string, Listed | undefined>)[field] ?? [];
  const stored = (await turn.transcript({ format })).messages as Listed;
  const place = new RegExp(String.raw`\b(${field}[[./])(\d{1,9})`, "g");
  const body = (error.responseBody ?? error.message).replace(place, (_, before: string, number: string) => {
    const theirs = Number(number);
    const ours = theirs + stored.length - sent.length;
    const same = ours >= 0 && theirs < sent.length && sent[theirs]?.role === stored[ours]?.role;
    return `${before}${same ? ours : stored.length}`; // past the end, it names nothing
  });
  return (await turn.repairRejection({ format, error: body })).changed;
}
