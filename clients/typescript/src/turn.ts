import { holdLease } from "./heartbeats.js";
import type { Answer, Fields, Operation, Schemas } from "./operations.js";
import { Publisher } from "./publisher.js";
import type { RequestOptions, Transport } from "./transport.js";

type TurnFields<O extends Operation> = Omit<Fields<O>, "conversation_id" | "turn" | "turn_id" | "call">;

/** A conversation's lease. It is renewed in the background until `end`, so always end it. */
export class Turn {
  readonly id: string;
  readonly #transport: Transport;
  readonly #lost = new AbortController();
  readonly #release: () => void;
  readonly #publisher = new Publisher((batch) => this.#send("publish", { ...batch, turn: this.id }));
  #basedOn: number | undefined;

  constructor(
    transport: Transport,
    readonly conversationId: string,
    /** What beginning the turn aborted, and what it left open. */
    readonly began: Schemas["TurnResult"],
  ) {
    this.id = began.turn_id;
    this.#transport = transport;
    const name = { conversation_id: conversationId, holder: this.id };
    this.#release = holdLease(transport.root, { name, seconds: began.lease_seconds, lost: this.#lost });
  }

  /** Aborts about a second after someone else has cancelled or ended the turn. Pass it to your work. */
  get signal(): AbortSignal {
    return this.#lost.signal;
  }

  /** Reads the transcript. The next response that this turn appends is taken to answer it. */
  async transcript(fields: TurnFields<"read_transcript">, options?: RequestOptions) {
    const transcript = await this.#send("read_transcript", fields, options);
    this.#basedOn = transcript.version;
    return transcript;
  }

  /** Adds a chunk of any JSON to the turn's stream. It is sent a moment later, and throws if an earlier one was lost. */
  publish(data: unknown): Promise<void> {
    return this.#publisher.add(data);
  }

  /** Waits until every chunk is stored, and throws if one was lost. */
  flush(): Promise<void> {
    return this.#publisher.flush();
  }

  async append(fields: TurnFields<"append">, options?: RequestOptions) {
    await this.#publisher.drain(); // text that came after its own message would be kept again, as a partial one
    return this.#send("append", { based_on: this.#basedOn, ...fields, turn_id: this.id }, options);
  }

  /** Records a model request with its usage, and appends its response in the same commit. */
  async reportRequest(fields: TurnFields<"report_request">, options?: RequestOptions) {
    await this.#publisher.drain();
    return this.#send("report_request", { based_on: this.#basedOn, ...fields, turn_id: this.id }, options);
  }

  /** Sets aside the part of the history that a provider's refusal names. */
  repairRejection(fields: TurnFields<"repair_rejection">, options?: RequestOptions) {
    return this.#send("repair_rejection", { ...fields, turn_id: this.id }, options);
  }

  /** Overwrites texts wherever they are stored. This turn goes on, where `chat.redact` would end it. */
  async redact(fields: TurnFields<"redact">, options?: RequestOptions) {
    await this.#publisher.drain(); // a chunk that came later would keep its text
    return this.#send("redact", { ...fields, turn_id: this.id }, options);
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
  async end(options?: RequestOptions) {
    await this.#publisher.drain();
    this.#release();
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
}
