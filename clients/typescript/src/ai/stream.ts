/** A run's answer as the turn's stream, so that any process can serve it again. */

import type { TextStreamPart, ToolSet, UIMessage, UIMessageChunk, UIMessageStreamOptions } from "ai";
import { BROKE_OFF, chunksOf, type Chunk } from "./chunks.js";
import type { Published } from "./codec.js";
import type { Run } from "./run.js";

export type PublishOptions = Pick<
  UIMessageStreamOptions<UIMessage>,
  "sendReasoning" | "sendSources" | "messageMetadata" | "onError" | "redactToolErrors"
>;

export function publishedWith({ sendReasoning = true, onError, redactToolErrors }: PublishOptions): Published {
  return { reasoning: sendReasoning, errors: !(redactToolErrors ?? onError !== undefined) };
}

/** Each of these parts becomes one chunk, and the content of a run ends with one of them. */
const MARKS = ["finish-step", "error", "abort"];

/** Publishes a run's UI message stream. That is a branch of the run's own stream, and so lags behind it. */
export class StreamRelay {
  #marksAhead = 0;
  #done = false;
  #retried = false;
  /** The ids of the texts that each begin an attempt after a failed one. */
  readonly #fresh = new Set<string>();
  #onProgress = (): void => undefined;

  constructor(
    readonly run: Run,
    readonly options: PublishOptions,
  ) {}

  /** Publishes until the stream ends. It never throws: the run's own reader hears of any fault. */
  async pump(chunks: AsyncIterable<UIMessageChunk>): Promise<void> {
    const { run, options } = this;
    const earlier = chunksOf(run.answer, publishedWith(options), false);
    let step = -1;
    try {
      for await (const chunk of chunks) {
        if (chunk.type === "start-step") step++;
        if (chunk.type === "text-start" && this.#fresh.delete(chunk.id)) await this.#publish({ type: "reset" });
        if (chunk.type === "text-delta" && !run.isStored(step)) {
          await this.#publish({ type: "text", id: chunk.id, text: chunk.delta });
        } else if (chunk.type !== "finish") {
          await this.#publish(chunk);
        }
        // A page that resumes begins the message anew.
        if (chunk.type === "start") for (const each of earlier) await this.#publish(each);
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
    if (part.type === "text-start" && this.#retried) this.#fresh.add(part.id);
    if (part.type === "text-start" || part.type === "finish-step") this.#retried = false;
  }

  /** Notes that the SDK asks the model again, in the middle of a step. */
  noteRetry(): void {
    this.#retried = true;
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
