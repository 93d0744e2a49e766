/** Gives a page the answer that it may lack: the one under way, or the last one. */

import type { UIMessageChunk } from "ai";
import { hasCode } from "../errors.js";
import type { Conversation } from "../store.js";
import { BROKE_OFF, chunksOf, type Chunk } from "./chunks.js";
import { keptIn } from "./codec.js";
import { History } from "./history.js";
import { isAnswered } from "./input.js";
import { sdk } from "./sdk.js";
import { uiMessages } from "./ui.js";

/** This finish reason keeps `sendAutomaticallyWhen` from going on with a run. */
const INTERRUPTED = "interrupted";

/**
 * The last answer from its beginning, for `useChat({ resume: true })`. It follows an answer that is under way or that
 * a worker owes, and repeats one that has ended, which it may have done since the page loaded. Else it is undefined.
 * Cancelling the stream does not stop the run.
 */
export async function resumeUIMessageStream(chat: Conversation): Promise<ReadableStream<UIMessageChunk> | undefined> {
  try {
    const { turn_id, answer_due_at } = await chat.info();
    if (turn_id ?? answer_due_at) return streamOf((signal) => liveAnswer(chat, signal));
  } catch (error) {
    if (hasCode(error, "unknown_conversation")) return undefined;
    throw error;
  }
  const chunks = await storedAnswer(chat);
  return chunks.length > 0
    ? sdk.simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null })
    : undefined;
}

async function* liveAnswer(chat: Conversation, signal: AbortSignal): AsyncGenerator<UIMessageChunk, void> {
  let ours: boolean | undefined;
  let last: Chunk | undefined;
  for await (const { data } of chat.stream({}, { signal })) {
    ours ??= beginsARun(data);
    if (!ours) continue; // another kind of writer's answer is given whole, once its turn has ended
    last = data as Chunk;
    if (last.type !== "reset")
      yield last.type === "text" ? { type: "text-delta", id: last.id, delta: last.text } : last;
  }
  if (signal.aborted) return;
  if (!last) yield* await storedAnswer(chat);
  else if (last.type === "abort") yield { type: "finish", finishReason: INTERRUPTED };
  else if (last.type !== "finish" && last.type !== "error") yield BROKE_OFF;
}

async function storedAnswer(chat: Conversation): Promise<UIMessageChunk[]> {
  const messages = await History.readLastAnswer(chat);
  const stored = messages.filter(({ role }) => role === "model");
  const responses = stored.map(({ message }) => keptIn(message));
  // A page gets no more here than its run would have published.
  if (responses.some(({ message, published }) => message && !published)) return [];
  // The server has kept the text of a run that died, without its id. A page that watched would show it twice.
  if (stored.every(({ stopped, turnId }) => stopped && !turnId)) return [];
  const waitsForTheClient = stored.some(({ message, calls }) =>
    calls.some(({ id, waiting }) => waiting && keptIn(message).clientCalls?.includes(id)),
  );
  const published = {
    reasoning: responses.every((kept) => kept.published?.reasoning !== false),
    errors: responses.every((kept) => kept.published?.errors !== false),
  };
  const [answer] = await uiMessages(chat, messages);
  if (!answer) return [];
  const open = messages.some(({ calls }) => calls.some(({ result, late }) => !result && !late));
  const waitsForAPerson = answer.parts.some((part) => sdk.isToolUIPart(part) && part.state === "approval-requested");
  const finishReason =
    waitsForTheClient || waitsForAPerson ? "tool-calls" : isAnswered(messages) ? "stop" : INTERRUPTED;
  return [
    { type: "start", messageId: answer.id },
    ...chunksOf(answer, published, open),
    { type: "finish", finishReason },
  ];
}

function beginsARun(chunk: unknown): boolean {
  return (chunk as Partial<Chunk> | null | undefined)?.type === "start";
}

function streamOf<Item>(produce: (signal: AbortSignal) => AsyncGenerator<Item, void>): ReadableStream<Item> {
  const left = new AbortController();
  const items = produce(left.signal);
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await items.next();
      if (left.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel() {
      left.abort();
      await items.return();
    },
  });
}
