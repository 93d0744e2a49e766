/** Keeps a client's leases alive with one request for all, and hears when one is cancelled or has ended. */

import { refusal } from "./errors.js";
import type { Answer } from "./operations.js";
import type { Transport } from "./transport.js";

const TICK_MS = 250; // a quarter of the shortest lease
const MOST_TICKS = 3; // between beats, so a holder hears of a stop within about a second
const MOST_LEASES = 1000; // in a request

interface Lease {
  name: { conversation_id: string; holder: string };
  seconds: number;
  lost: AbortController;
}

const byTransport = new WeakMap<Transport, Heartbeats>();

/** Renews a lease until the returned function is called, or until it is lost. */
export function holdLease(transport: Transport, lease: Lease): () => void {
  const heartbeats = byTransport.get(transport) ?? new Heartbeats(transport);
  byTransport.set(transport, heartbeats);
  heartbeats.add(lease);
  return () => heartbeats.remove(lease);
}

class Heartbeats {
  readonly #held = new Set<Lease>();
  #timer: ReturnType<typeof setInterval> | undefined;
  #ticks = 0;
  #idle = new AbortController();

  constructor(readonly transport: Transport) {}

  add(lease: Lease): void {
    this.#held.add(lease);
    this.#timer ??= setInterval(() => {
      this.#tick();
    }, TICK_MS);
  }

  /** Says whether the lease was still held. */
  remove(lease: Lease): boolean {
    const held = this.#held.delete(lease);
    if (this.#held.size === 0) {
      clearInterval(this.#timer);
      this.#idle.abort();
      [this.#timer, this.#ticks, this.#idle] = [undefined, 0, new AbortController()];
    }
    return held;
  }

  /** A beat does not wait for the one before it, which may hang. */
  #tick(): void {
    const held = [...this.#held];
    const shortest = held.reduce((least, { seconds }) => Math.min(least, seconds), Infinity);
    if (++this.#ticks < Math.min(MOST_TICKS, Math.floor(shortest))) return;
    this.#ticks = 0;
    // Any fault may pass, and giving up would let live turns be reaped.
    while (held.length > 0) this.#beat(held.splice(0, MOST_LEASES)).catch(() => undefined);
  }

  async #beat(held: Lease[]): Promise<void> {
    const leases = held.map(({ name }) => name);
    const options = { signal: this.#idle.signal, retryForSeconds: 0, timeoutSeconds: 5 };
    const { statuses } = (await this.transport.json("heartbeats", { leases }, options)) as Answer<"heartbeats">;
    for (const [index, lease] of held.entries()) {
      if (statuses[index] === "live" || !this.remove(lease)) continue;
      lease.lost.abort(
        statuses[index] === "cancelled"
          ? new DOMException("The turn was cancelled.", "AbortError")
          : refusal("turn_ended", `The turn ${lease.name.holder} was ended by someone else.`),
      );
    }
  }
}
