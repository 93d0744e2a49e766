import { hasCode } from "./errors.js";
import type { Answer, Fields, Operation, Schemas } from "./operations.js";
import { sleep, type RequestOptions, type Transport } from "./transport.js";

type TurnFields<O extends Operation> = Omit<Fields<O>, "conversation_id" | "turn" | "turn_id" | "call">;

/** A conversation's lease. It is renewed in the background until `end`, so always end it. */
export class Turn {
  readonly id: string;
  readonly #transport: Transport;
  readonly #lost = new AbortController();
  readonly #ended = new AbortController();
  #basedOn: number | undefined;

  constructor(
    transport: Transport,
    readonly conversationId: string,
    /** What beginning the turn aborted, and what it left open. */
    readonly began: Schemas["TurnResult"],
  ) {
    this.id = began.turn_id;
    this.#transport = transport;
    void this.#keepAlive(began.lease_seconds);
  }

  /** Aborts when a heartbeat learns that the turn was ended or cancelled by someone else. Pass it to your work. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Reads the transcript. The next response that this turn appends is taken to answer it. */
  async transcript(fields: TurnFields<"read_transcript">, options?: RequestOptions) {
    const transcript = await this.#send("read_transcript", fields, options);
    this.#basedOn = transcript.version;
    return transcript;
  }

  append(fields: TurnFields<"append">, options?: RequestOptions) {
    return this.#send("append", { based_on: this.#basedOn, ...fields, turn_id: this.id }, options);
  }

  /** Records a model request with its usage, and appends its response in the same commit. */
  reportRequest(fields: TurnFields<"report_request">, options?: RequestOptions) {
    return this.#send("report_request", { based_on: this.#basedOn, ...fields, turn_id: this.id }, options);
  }

  /** Claims a call. Run its tool only if this succeeds. */
  start(call: string, options?: RequestOptions) {
    return this.#send("start_call", { call, turn_id: this.id }, options);
  }

  output(call: string, fields: TurnFields<"record_output">, options?: RequestOptions) {
    return this.#send("record_output", { ...fields, call, turn_id: this.id }, options);
  }

  abort(call: string, fields: TurnFields<"abort_call">, options?: RequestOptions) {
    return this.#send("abort_call", { ...fields, call, turn_id: this.id }, options);
  }

  /** Aborts the turn's open calls, but for those that wait, and gives up the lease. Ending twice is harmless. */
  end(options?: RequestOptions) {
    this.#ended.abort();
    return this.#send("end_turn", { turn: this.id }, options);
  }

  /** Runs `work`, and ends the turn whether or not it succeeds. */
  async run<T>(work: (turn: Turn) => T | Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work(this);
    } catch (error) {
      await this.end().catch(() => undefined); // the first error says more, and the lease runs out by itself
      throw error;
    }
    await this.end();
    return result;
  }

  #send<O extends Operation>(operation: O, fields: Omit<Fields<O>, "conversation_id">, options?: RequestOptions) {
    const addressed = { ...fields, conversation_id: this.conversationId };
    return this.#transport.json(operation, addressed, options) as Promise<Answer<O>>;
  }

  async #keepAlive(leaseSeconds: number): Promise<void> {
    const interval = leaseSeconds / 4;
    const signal = this.#ended.signal;
    // One heartbeat that hangs must leave time for another.
    const options = { signal, retryForSeconds: 0, timeoutSeconds: Math.max(interval, 1) };
    for (let pause = interval; ;) {
      await sleep(pause * 1000, signal);
      if (signal.aborted) return;
      try {
        const beat: Answer<"heartbeat"> & { cancelled?: boolean } = await this.#send(
          "heartbeat",
          { turn: this.id },
          options,
        );
        // A cancelled turn keeps its lease while its holder winds up.
        if (beat.cancelled) this.#lost.abort(new DOMException("The turn was cancelled.", "AbortError"));
        pause = interval;
      } catch (error) {
        if (hasCode(error, "turn_ended", "unknown_turn", "unknown_conversation")) {
          this.#lost.abort(error);
          return;
        }
        pause = Math.min(interval, 1); // any other fault may pass, and giving up would let a live turn be reaped
      }
    }
  }
}
