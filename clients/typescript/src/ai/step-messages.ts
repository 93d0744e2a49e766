/** The messages that `prepareStep` is offered. As in the SDK, a list that it returns carries on into the later steps. */

import type { ModelMessage, PrepareStepFunction, ToolSet } from "ai";

type Offer = Pick<Parameters<PrepareStepFunction<ToolSet>>[0], "messages" | "initialMessages" | "responseMessages">;

export class StepMessages {
  #transcript: ModelMessage[] = [];
  /** Its length as it was read. The caller may add to the list itself. */
  #length = 0;
  #generation: number | undefined;
  /** How many of the transcript's messages the run began with. */
  #initial = 0;
  /** The caller's own list, which stands for all of `#transcript`. */
  #own: ModelMessage[] | undefined;

  /** After an edit of the history the caller's list is dropped, since it may hold what was redacted. */
  offer(transcript: ModelMessage[], generation: number): Offer {
    if (generation !== this.#generation) [this.#own, this.#initial] = [undefined, transcript.length];
    const messages = this.#own?.concat(transcript.slice(this.#length)) ?? transcript;
    [this.#transcript, this.#length, this.#generation] = [transcript, transcript.length, generation];
    const responseMessages = transcript.slice(this.#initial) as Offer["responseMessages"];
    return { messages, initialMessages: transcript.slice(0, this.#initial), responseMessages };
  }

  choose(messages: ModelMessage[]): ModelMessage[] {
    this.#own = messages === this.#transcript && messages.length === this.#length ? undefined : messages;
    return messages;
  }
}
