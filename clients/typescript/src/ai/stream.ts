/**
 * A run's answer as the turn's stream, so that any process can serve it again.
 *
 * The chunks are those of the SDK's UI message stream, but for one kind. A `text-delta` of a response that is not yet
 * stored is published as turnlog's own `text` chunk, which the server keeps if the turn dies.
 */

import {
  getToolName,
  isToolUIPart,
  type TextStreamPart,
  type ToolSet,
  type UIMessage,
  type UIMessageChunk,
  type UIMessageStreamOptions,
} from "ai";
import { hasCode } from "../errors.js";
import type { Conversation } from "../store.js";
import type { Run } from "./run.js";

export type PublishOptions = Pick<
  UIMessageStreamOptions<UIMessage>,
  "sendReasoning" | "sendSources" | "messageMetadata" | "onError"
>;

type Chunk = UIMessageChunk | { type: "text"; id: string; text: string };

/** Each of these parts becomes one chunk, and the content of a run ends with one of them. */
const MARKS = ["finish-step", "error", "abort"];

/** Publishes a run's UI message stream. That is a branch of the run's own stream, and so lags behind it. */
export class StreamRelay {
  #marksAhead = 0;
  #done = false;
  #onProgress = (): void => undefined;

  constructor(
    readonly run: Run,
    readonly options: PublishOptions,
  ) {}

  /** Publishes until the stream ends. It never throws: the run's own reader hears of any fault. */
  async pump(chunks: AsyncIterable<UIMessageChunk>): Promise<void> {
    const { run, options } = this;
    const earlier = run.answer.parts.filter(({ type }) => type !== "reasoning" || options.sendReasoning !== false);
    let step = -1;
    try {
      for await (const chunk of chunks) {
        if (chunk.type === "start-step") step++;
        if (chunk.type === "text-delta" && !run.isStored(step)) {
          await this.#publish({ type: "text", id: chunk.id, text: chunk.delta });
        } else if (chunk.type !== "finish") {
          await this.#publish(chunk);
        }
        // A page that resumes begins the message anew.
        if (chunk.type === "start") for (const each of earlier.flatMap(chunksOf)) await this.#publish(each);
        if (MARKS.includes(chunk.type)) this.#marksAhead--;
        this.#onProgress();
      }
    } catch {
      await this.#publish(BROKE_OFF);
    }
    this.#done = true;
    this.#onProgress();
  }

  /** Notes a part on its way to the branch. */
  note(part: TextStreamPart<ToolSet>): void {
    if (MARKS.includes(part.type)) this.#marksAhead++;
  }

  /** Waits for the branch, so that the turn may end. The `finish` part reaches it too late, and is published here. */
  async finish(part?: TextStreamPart<ToolSet> & { type: "finish" }): Promise<void> {
    while (this.#marksAhead > 0 && !this.#done) await new Promise<void>((resolve) => (this.#onProgress = resolve));
    if (!part) return;
    const messageMetadata = this.options.messageMetadata?.({ part });
    await this.#publish({ type: "finish", finishReason: part.finishReason, messageMetadata });
  }

  async #publish(chunk: Chunk): Promise<void> {
    await this.run.turn.publish(chunk).catch(() => undefined); // the stream stops short, and the answer is still stored
  }
}

const BROKE_OFF = { type: "error", errorText: "The answer broke off." } as const;

/**
 * The answer under way, from its beginning, for `useChat({ resume: true })`. It is undefined if no turn is running.
 * Cancelling the stream does not stop the run.
 */
export async function resumeUIMessageStream(chat: Conversation): Promise<ReadableStream<UIMessageChunk> | undefined> {
  try {
    if ((await chat.request("read_conversation")).turn_id === null) return undefined;
  } catch (error) {
    if (hasCode(error, "unknown_conversation")) return undefined;
    throw error;
  }
  const left = new AbortController();
  const chunks = replay(chat.stream({}, { signal: left.signal }));
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await chunks.next();
      if (left.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel() {
      left.abort();
      await chunks.return();
    },
  });
}

async function* replay(published: AsyncIterable<{ data: unknown }>): AsyncGenerator<UIMessageChunk, void> {
  let last: Chunk | undefined;
  for await (const { data } of published) {
    if (!last && (data as Partial<Chunk> | null)?.type !== "start") return; // the turn is another kind of writer's
    last = data as Chunk;
    yield last.type === "text" ? { type: "text-delta", id: last.id, delta: last.text } : last;
  }
  if (last && !["finish", "error", "abort"].includes(last.type)) yield BROKE_OFF;
}

/** The chunks that build a part which an earlier run gave the message. */
function chunksOf(part: UIMessage["parts"][number], index: number): UIMessageChunk[] {
  const id = `earlier-${index}`;
  if (part.type === "step-start") return [{ type: "start-step" }];
  if (part.type === "file") return [{ type: "file", mediaType: part.mediaType, url: part.url }];
  if (part.type === "text" || part.type === "reasoning") {
    return [
      { type: `${part.type}-start`, id },
      { type: `${part.type}-delta`, id, delta: part.text },
      { type: `${part.type}-end`, id },
    ];
  }
  if (!isToolUIPart(part)) return [];
  const { toolCallId, providerExecuted } = part;
  // `tool-input-available` would have the page run a client-side tool again.
  const call: UIMessageChunk[] = [
    { type: "tool-input-start", toolCallId, toolName: getToolName(part), providerExecuted },
    { type: "tool-input-delta", toolCallId, inputTextDelta: JSON.stringify(part.input) },
  ];
  switch (part.state) {
    case "output-available":
      return [...call, { type: "tool-output-available", toolCallId, output: part.output }];
    case "output-error":
      return [...call, { type: "tool-output-error", toolCallId, errorText: part.errorText }];
    case "output-denied": {
      const request = { type: "tool-approval-request", toolCallId, approvalId: part.approval.id } as const;
      return [...call, request, { type: "tool-output-denied", toolCallId }];
    }
    default:
      return call;
  }
}
