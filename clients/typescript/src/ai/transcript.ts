/**
 * A conversation's transcript, as the SDK's messages.
 *
 * The server alone decides what a model meets and in which order. Within an epoch, what a model has answered does not
 * change, so only the end is read again: the last response, and what follows it.
 */

import type { ModelMessage, ToolResultPart } from "ai";
import { hasCode } from "../errors.js";
import type { Turn } from "../turn.js";
import { callsOf, FORMAT, likeness, readMessage, readOutput, type ChatMessage } from "./codec.js";
import type { History, StoredMessage, StoredResult } from "./history.js";

/** Where the part that is read again begins. */
interface Seam {
  /** Of the log: its epoch, and the history's `generation`. */
  epoch: number;
  generation: number;
  /** How many messages stand before the seam, in the server's transcript and as the SDK's. */
  skip: number;
  kept: number;
  /** The `likeness` of the response that follows it. */
  next: string;
  /** Whatever follows it was stored after this version. */
  after: number;
}

/** A message of the transcript. One that is rendered just as it was stored has its kept form back. */
type Paired = Pick<StoredResult, "message" | "failed"> & { stored?: StoredMessage };

export class Transcript {
  readonly #messages: ModelMessage[] = [];
  #seam: Seam | undefined;

  constructor(readonly history: History) {}

  /** The list is this object's own, and the next read changes it. */
  async read(turn: Turn): Promise<readonly ModelMessage[]> {
    const seam = this.#seam;
    const read = await turn
      .transcript({ format: FORMAT, skip: seam?.skip, epoch: seam?.epoch })
      .catch((error: unknown) => {
        if (!seam || !hasCode(error, "version_conflict")) throw error;
      });
    const end = (read?.messages ?? []) as ChatMessage[];
    const { generation } = await this.history.catchUp();
    if (!read || (seam && (seam.generation !== generation || seam.next !== (end[0] && likeness(end[0]))))) {
      this.#seam = undefined;
      return this.read(turn);
    }

    const { epoch } = read;
    const paired = pair(end, this.history.messagesAfter(seam?.after ?? 0));
    // A response that was cut short may have answered nothing, and so fixes nothing before it.
    const place = paired.findLastIndex(({ stored }) => stored?.role === "model" && !stored.stopped);
    const response = paired[place];
    this.#messages.length = seam?.kept ?? 0;
    restore(paired.slice(0, Math.max(place, 0)), this.#messages);
    if (response?.stored) {
      const { version } = response.stored;
      // Input that came while the model was writing was stored before its response, and stands after it.
      const before = this.history.messages.findLast((each) => each.role === "model" && each.version < version);
      const [skip, kept] = [(seam?.skip ?? 0) + place, this.#messages.length];
      this.#seam = { epoch, generation, skip, kept, next: likeness(response.message), after: before?.version ?? 0 };
    }
    restore(paired.slice(Math.max(place, 0)), this.#messages);
    return this.#messages;
  }
}

function pair(transcript: ChatMessage[], history: StoredMessage[]): Paired[] {
  const byLikeness = new Map<string, Paired[]>();
  for (const stored of history) {
    if (stored.format !== FORMAT) continue;
    const results = stored.calls.flatMap((call) => call.result ?? []);
    for (const each of [{ message: stored.message, failed: false, stored }, ...results]) {
      const key = likeness(each.message);
      const alike = byLikeness.get(key) ?? [];
      alike.push(each);
      byLikeness.set(key, alike);
    }
  }
  // Equal messages are paired from the end, since a compaction takes away the beginning.
  return transcript
    .toReversed()
    .map((message) => byLikeness.get(likeness(message))?.pop() ?? { message, failed: false })
    .reverse();
}

/** Adds the SDK's form of some messages to a list. */
function restore(paired: Paired[], messages: ModelMessage[]): void {
  let calls: ReturnType<typeof callsOf> = [];
  for (const { message, failed } of paired) {
    if (message.role !== "tool") {
      const read = readMessage(message);
      messages.push(read);
      calls = callsOf(read);
      continue;
    }
    const place = (id: string) => calls.findIndex((call) => call.toolCallId === id);
    const toolCallId = message.tool_call_id ?? "";
    const toolName = calls[place(toolCallId)]?.toolName ?? "";
    const last = messages.at(-1);
    const results = last?.role === "tool" ? (last.content as ToolResultPart[]) : [];
    if (results.length === 0) messages.push({ role: "tool", content: results });
    results.push({ type: "tool-result", toolCallId, toolName, output: readOutput(message, failed) });
    // The log has results in the order in which they came. Some providers pair them with calls by position.
    results.sort((one, other) => place(one.toolCallId) - place(other.toolCallId));
  }
}
