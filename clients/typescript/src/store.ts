import { hasCode } from "./errors.js";
import { follow, type FeedOptions } from "./feeds.js";
import type { FeedData } from "./generated/routes.js";
import type { Addressed, Answer, Arguments, FeedOperation, Fields, JsonOperation, Operation } from "./operations.js";
import { Transport, type ConnectOptions, type RequestOptions } from "./transport.js";
import { Turn } from "./turn.js";

type OfConversation = Addressed<{ conversation_id: string }>;
type ChatFields<O extends Operation> = Omit<Fields<O>, "conversation_id">;
type PagedOperation = { [O in JsonOperation]: Answer<O> extends { next_cursor: unknown } ? O : never }[JsonOperation];

export type TurnOptions = ChatFields<"begin_turn">;

/** Makes a client of the server at `url`. Nothing is sent yet, and there is nothing to close. */
export function connect(url: string, options: ConnectOptions = {}): Store {
  return new Store(new Transport(url, options));
}

export class Store {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** With an `actor`, that person goes on record with all that is done through it, also in its turns and runs. */
  conversation(id: string, { actor }: Pick<RequestOptions, "actor"> = {}): Conversation {
    return new Conversation(this.#transport.actingFor(actor), this, id);
  }

  /** A page of conversations. With `needs_answer` they are those that wait for a worker; see also `given_up`. */
  conversations(fields: Fields<"list_conversations"> = {}, options?: RequestOptions) {
    return this.request("list_conversations", fields, options);
  }

  /** A page of the messages and titles that have every word of the query. */
  search(fields: Fields<"search">, options: RequestOptions = {}) {
    return this.request("search", fields, this.#transport.allowingWait(fields.wait_seconds ?? 0, options));
  }

  /** A page of the sums of requests and tokens, by model, conversation, turn or owner. */
  usage(fields: Fields<"read_usage"> = {}, options?: RequestOptions) {
    return this.request("read_usage", fields, options);
  }

  /** The pieces of one file with all that is stored of a person. If it throws, discard those that came before. */
  async *export(fields: Omit<Fields<"export_owner">, "cursor">, options?: RequestOptions) {
    for await (const { text } of this.pages("export_owner", fields, options)) yield text;
  }

  /** Erases a person's conversations, with their forks and children. */
  erase(fields: Fields<"erase_owner">, options?: RequestOptions) {
    return this.request("erase_owner", fields, options);
  }

  /** Runs any operation, by its name in the OpenAPI document. */
  request<O extends JsonOperation>(operation: O, ...[fields, options]: Arguments<Fields<O>, RequestOptions>) {
    return this.#transport.json(operation, fields ?? {}, options) as Promise<Answer<O>>;
  }

  /** Gives each page of a list. */
  pages<O extends PagedOperation>(operation: O, ...[fields, options]: Arguments<Fields<O>, RequestOptions>) {
    return pages<Answer<O>>(this.#transport, operation, fields ?? {}, options);
  }

  /** Follows any feed, with no gap and no repeat when the connection breaks. */
  follow<O extends FeedOperation>(operation: O, ...[fields, options]: Arguments<Fields<O>, FeedOptions>) {
    return follow<FeedData[O]>(this.#transport, operation, fields ?? {}, options);
  }
}

/** The operations of one conversation. Its first append, input or turn creates it. */
export class Conversation {
  readonly #transport: Transport;

  constructor(
    transport: Transport,
    readonly store: Store,
    readonly id: string,
  ) {
    this.#transport = transport;
  }

  /** Runs any operation on this conversation, by its name in the OpenAPI document. */
  request<O extends JsonOperation & OfConversation>(
    operation: O,
    ...[fields, options]: Arguments<ChatFields<O>, RequestOptions>
  ) {
    return this.#transport.json(operation, { ...fields, conversation_id: this.id }, options) as Promise<Answer<O>>;
  }

  /** Follows any of this conversation's feeds, with no gap and no repeat when the connection breaks. */
  follow<O extends FeedOperation & OfConversation>(
    operation: O,
    ...[fields, options]: Arguments<ChatFields<O>, FeedOptions>
  ) {
    return follow<FeedData[O]>(this.#transport, operation, { ...fields, conversation_id: this.id }, options);
  }

  /** Its version, owner, title, live turn, hold and expiry, and whether an agent owes an answer. */
  info(options?: RequestOptions) {
    return this.request("read_conversation", {}, options);
  }

  append(fields: ChatFields<"append">, options?: RequestOptions) {
    return this.request("append", fields, options);
  }

  transcript(fields: ChatFields<"read_transcript">, options?: RequestOptions) {
    return this.request("read_transcript", fields, options);
  }

  /** A page of the messages as people see them. */
  messages(fields: ChatFields<"read_messages"> = {}, options?: RequestOptions) {
    return this.request("read_messages", fields, options);
  }

  /** The bytes of a file, by the `id` that its part has in `messages`. */
  file(file: string, options?: RequestOptions) {
    return this.#transport.bytes("read_file", { conversation_id: this.id, file }, options);
  }

  /** Stores input, and asks an agent's workers for an answer. It never waits for a turn. */
  send(fields: ChatFields<"send">, options?: RequestOptions) {
    return this.request("send", fields, options);
  }

  /** What has been streamed and is in no message yet, and whether more is to come. Poll it with the last `after`. */
  draft(fields: ChatFields<"read_draft"> = {}, options?: RequestOptions) {
    return this.request("read_draft", fields, options);
  }

  /** What was sent and has not been taken up, in order. */
  async inbox(options?: RequestOptions) {
    return (await this.request("list_inbox", {}, options)).inputs;
  }

  /** Takes an input back by the `id` that `send` gave, unless a turn has taken it up. */
  withdraw(input: string, options?: RequestOptions) {
    return this.request("withdraw", { input }, options);
  }

  /** The calls that wait for a person or a client: this conversation's, and its sub-agents' at any depth. */
  async waitingCalls(options?: RequestOptions) {
    return (await this.request("list_waiting_calls", {}, options)).calls;
  }

  /** Records that a waiting call may run. A worker of its agent then runs it. */
  approve(call: string, options?: RequestOptions) {
    return this.request("approve", { call }, options);
  }

  /** Aborts a waiting call as denied. A worker of its agent then goes on without it. */
  deny(call: string, fields: Omit<ChatFields<"deny">, "call"> = {}, options?: RequestOptions) {
    return this.request("deny", { ...fields, call }, options);
  }

  /** Changes the owner, the title, the metadata, the parent or the expiry. */
  update(fields: ChatFields<"update_conversation">, options?: RequestOptions) {
    return this.request("update_conversation", fields, options);
  }

  /** Records whether the tool of a call that was aborted as unknown had run. With `correct`, it amends that. */
  settle(call: string, fields: Omit<ChatFields<"settle_call">, "call">, options?: RequestOptions) {
    return this.request("settle_call", { ...fields, call }, options);
  }

  /** Overwrites texts wherever they are stored, in forks and children too. It ends any live turn. */
  redact(fields: ChatFields<"redact">, options?: RequestOptions) {
    return this.request("redact", fields, options);
  }

  /** Deletes all that is stored of it, and of its children that have no owner. */
  erase(options?: RequestOptions) {
    return this.request("erase", {}, options);
  }

  /** Keeps it and its children from any erasure, redaction or expiry, until `liftHold`. */
  hold(fields: ChatFields<"hold">, options?: RequestOptions) {
    return this.request("hold", fields, options);
  }

  liftHold(options?: RequestOptions) {
    return this.request("lift_hold", {}, options);
  }

  /** Stops the live turn, in whichever process it runs, and those of child conversations. It holds the inbox. */
  cancel(options?: RequestOptions) {
    return this.request("cancel", {}, options);
  }

  /** The chunks of the live, coming or last turn, until it ends. `after` is the `id` of the last one that you have. */
  stream(fields: ChatFields<"follow_stream"> = {}, options?: FeedOptions) {
    return this.follow("follow_stream", fields, options);
  }

  /** The events after a version, up to now. A conversation that does not exist has none. */
  async *events(after = 0, options?: RequestOptions) {
    const fields = { conversation_id: this.id, after };
    let found = false;
    try {
      for await (const page of pages<Answer<"read_events">>(this.#transport, "read_events", fields, options)) {
        found = true;
        yield* page.events;
      }
    } catch (error) {
      if (found || !hasCode(error, "unknown_conversation")) throw error;
    }
  }

  /** Repairs what is stale, and takes the lease. The caller must end the turn. */
  async beginTurn(fields: TurnOptions = {}, options: RequestOptions = {}): Promise<Turn> {
    const wait = fields.on_busy === "wait" ? (fields.wait_seconds ?? 30) : 0;
    const began = await this.request("begin_turn", fields, this.#transport.allowingWait(wait, options));
    return new Turn(this.#transport, this.id, began);
  }

  /** Runs `work` in a turn, which ends when it returns or throws. */
  async turn<T>(fields: TurnOptions, work: (turn: Turn) => T | Promise<T>): Promise<T> {
    return (await this.beginTurn(fields)).run(work);
  }
}

async function* pages<Page>(transport: Transport, operation: Operation, fields: object, options?: RequestOptions) {
  for (let next = fields; ;) {
    const page = (await transport.json(operation, next, options)) as Page & { next_cursor: string | null };
    yield page;
    if (page.next_cursor === null) return;
    next = { ...fields, cursor: page.next_cursor };
  }
}
