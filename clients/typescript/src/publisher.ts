/** Sends a turn's chunks in order, in batches. */

import { sleep, toJson } from "./transport.js";

const GATHER_MS = 50;
const MOST_CHUNKS = 1000;
const MOST_CHARACTERS = 2 ** 20;

type Send = (batch: { chunks: unknown[]; after: number }) => Promise<unknown>;

interface Batch {
  chunks: unknown[];
  characters: number;
  closed: AbortController;
}

export class Publisher {
  #open: Batch | undefined;
  #sent: Promise<void> = Promise.resolve();
  #count = 0;
  #failure: { error: unknown } | undefined;

  constructor(readonly send: Send) {}

  /** Waits only when a batch is full, which holds back a writer that is faster than the server. */
  async add(data: unknown): Promise<void> {
    this.#throwIfFailed();
    const json = toJson([data]); // copied, since the caller may change it before it is sent
    const batch = (this.#open ??= this.#begin());
    batch.chunks.push(...(JSON.parse(json) as unknown[]));
    batch.characters += json.length;
    if (batch.chunks.length >= MOST_CHUNKS || batch.characters >= MOST_CHARACTERS) await this.flush();
  }

  async flush(): Promise<void> {
    await this.drain();
    this.#throwIfFailed();
  }

  /** Waits until each chunk so far is stored or given up. */
  drain(): Promise<void> {
    this.#open?.closed.abort();
    this.#open = undefined;
    return this.#sent;
  }

  #begin(): Batch {
    const batch: Batch = { chunks: [], characters: 0, closed: new AbortController() };
    this.#sent = Promise.all([this.#sent, sleep(GATHER_MS, batch.closed.signal)]).then(async () => {
      if (this.#open === batch) this.#open = undefined;
      if (this.#failure) return; // a stream may stop short, but it has no gap
      try {
        await this.send({ chunks: batch.chunks, after: this.#count });
        this.#count += batch.chunks.length;
      } catch (error) {
        this.#failure = { error };
      }
    });
    return batch;
  }

  #throwIfFailed(): void {
    if (this.#failure) throw this.#failure.error;
  }
}
