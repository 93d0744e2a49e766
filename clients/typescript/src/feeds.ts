/** Server-sent events, as an iterator that reconnects. It reads only as fast as it is consumed. */

import { createParser, type EventSourceMessage } from "eventsource-parser";
import { hasCode, TurnlogError } from "./errors.js";
import type { FeedOperation, Schemas } from "./operations.js";
import { sleep, type RequestOptions, type Transport } from "./transport.js";

export interface FeedOptions extends Omit<RequestOptions, "idempotencyKey"> {
  /** The `id` of the last event that you handled. The feed goes on after it. */
  lastEventId?: string | undefined;
  /** How long a connection may be silent before it is replaced. 45 by default: the server speaks every 15 s. */
  silenceSeconds?: number;
}

export interface FeedItem<Data> {
  id: string;
  data: Data;
}

const RECONNECT_PAUSE_MS = 250;
const LONGEST_EVENT = 2 ** 28; // characters

/** Ends when the signal aborts or the server says `end`. It throws if the server refuses, or stays away for `retryForSeconds`. */
export async function* follow<Data>(
  transport: Transport,
  operation: FeedOperation,
  fields: object,
  options: FeedOptions = {},
): AsyncGenerator<FeedItem<Data>, void> {
  let id = options.lastEventId ?? "";
  const stopped = () => options.signal?.aborted === true;
  while (!stopped()) {
    const headers: Record<string, string> = id ? { "last-event-id": id } : {};
    const body = await transport
      .send(operation, fields, headers, options, (response) => response.body, "text/event-stream")
      .catch((error: unknown) => {
        if (!stopped()) throw error;
      });
    for await (const event of body ? events(body, options.silenceSeconds ?? 45) : []) {
      if (stopped() || event.event === "end") return;
      id = event.id ?? id;
      if (event.event === "problem") {
        const error = new TurnlogError(JSON.parse(event.data) as Schemas["Problem"]);
        if (!hasCode(error, "unavailable")) throw error;
      } else if (event.event === undefined && event.data) {
        yield { id, data: JSON.parse(event.data) as Data };
      }
    }
    await sleep(RECONNECT_PAUSE_MS, options.signal);
  }
}

/** One connection's events, until it closes, breaks or falls silent. */
async function* events(body: NonNullable<Response["body"]>, silenceSeconds: number) {
  const parsed: EventSourceMessage[] = [];
  const parser = createParser({
    maxBufferSize: LONGEST_EVENT,
    onEvent: (event) => parsed.push(event),
    onError(error) {
      if (error.type === "max-buffer-size-exceeded") throw error;
    },
  });
  // A feed opens with an id that has no data. The parser reports an id only together with a data line.
  parser.feed("data:\n");

  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const close = () => reader.cancel().catch(() => undefined);
  try {
    for (;;) {
      const timer = setTimeout(() => void close(), silenceSeconds * 1000);
      const chunk = await reader.read().catch(() => undefined);
      clearTimeout(timer);
      if (!chunk || chunk.done) return;
      parser.feed(chunk.value);
      yield* parsed.splice(0);
    }
  } finally {
    await close();
  }
}
