/** A conversation's messages as they were stored, read from its events. */

import type { Schemas } from "../operations.js";
import type { Conversation } from "../store.js";
import type { ChatMessage } from "./codec.js";

export interface StoredMessage {
  version: number;
  format: string;
  /** A notice of turnlog's counts as `system`, though a model gets it from the user. */
  role: "system" | "user" | "model";
  /** A model's text that was cut short, or the notice of a stop. */
  stopped: boolean;
  message: ChatMessage;
  calls: StoredCall[];
}

export interface StoredCall {
  key: string;
  id: string;
  name: string;
  waiting: boolean;
  denied: boolean;
  /** Its output, or the text of its abort. */
  result?: StoredResult;
  /** An output that came after the abort, or that settled it. */
  late?: StoredResult;
}

export interface StoredResult {
  version: number;
  message: ChatMessage;
  failed: boolean;
}

/** The fields of events that are read here. The OpenAPI document leaves an event's `data` untyped. */
interface EventData {
  format: string;
  role: StoredMessage["role"];
  message: ChatMessage | null;
  key: string;
  call_id: string;
  name: string;
  state: string;
  reason?: string;
  is_error: boolean;
  ran?: boolean;
  to_version: number;
  restores?: boolean;
  message_version: number;
  partial?: boolean;
  notice?: boolean;
  cause: string;
  replacements: { version: number; message: ChatMessage | null }[];
}

export class History {
  /** In the order of the log, without what was rewound or withheld. */
  messages: StoredMessage[] = [];
  /** Rises when what was read has to be forgotten, as after a redaction or an erasure. */
  generation = 0;
  /** The size of the events that were read. */
  characters = 0;
  #hasHadMessages = false;
  #newest: Schemas["Event"] | undefined;
  readonly #calls = new Map<string, StoredCall>();
  /** By version, on every branch. */
  readonly #stored = new Map<number, StoredMessage>();
  readonly #results = new Map<number, StoredResult>();
  #rewinds: { version: number; to: number; restores: boolean }[] = [];

  constructor(readonly chat: Conversation) {}

  get version(): number {
    return this.#newest?.version ?? 0;
  }

  /** Whether no message was ever stored. An owner or a title may have been. */
  get isEmpty(): boolean {
    return !this.#hasHadMessages;
  }

  /** Reads the events that it has not seen, and the last that it has, which shows whether the log is still the same. */
  async catchUp(): Promise<this> {
    const known = this.#newest;
    let isSameLog = !known;
    for await (const event of this.chat.events(Math.max(this.version - 1, 0))) {
      if (isSameLog) {
        if (known && event.type === "Redacted") return this.#readAnew();
        this.#apply(event);
      } else if (!(isSameLog = JSON.stringify(event) === JSON.stringify(known))) {
        break;
      }
    }
    return isSameLog ? this : this.#readAnew();
  }

  messagesAfter(version: number): StoredMessage[] {
    return this.messages.slice(this.messages.findLastIndex((each) => each.version <= version) + 1);
  }

  #readAnew(): Promise<this> {
    [this.messages, this.#rewinds, this.#newest, this.characters] = [[], [], undefined, 0];
    for (const map of [this.#calls, this.#stored, this.#results]) map.clear();
    this.#hasHadMessages = false;
    this.generation++;
    return this.catchUp();
  }

  #apply(event: Schemas["Event"]): void {
    this.#newest = event;
    this.characters += JSON.stringify(event.data).length;
    const data = event.data as unknown as EventData;
    const call = this.#calls.get(data.key);
    // An output may have been sent under its call's key. A transcript gives it the provider's id.
    const result = call &&
      data.message && {
        version: event.version,
        message: { ...data.message, tool_call_id: call.id },
        failed: data.is_error,
      };
    if (result) this.#results.set(event.version, result);
    switch (event.type) {
      case "MessageAppended": {
        if (!data.message) break;
        const stored: StoredMessage = {
          version: event.version,
          format: data.format,
          role: data.notice ? "system" : data.role,
          stopped: data.partial === true || data.notice === true,
          message: data.message,
          calls: [],
        };
        this.#stored.set(event.version, stored);
        this.messages.push(stored);
        this.#hasHadMessages = true;
        break;
      }
      case "ToolCallIssued": {
        const waiting = data.state === "waiting";
        const issued = { key: data.key, id: data.call_id, name: data.name, waiting, denied: false };
        this.#calls.set(data.key, issued);
        this.#stored.get(data.message_version)?.calls.push(issued);
        break;
      }
      case "ToolCallStarted":
        if (call) call.waiting = false;
        break;
      case "ToolOutputRecorded":
      case "ToolCallAborted":
        if (call) Object.assign(call, { waiting: false, denied: data.reason === "denied", result });
        break;
      case "LateOutputRecorded":
        if (call) call.late = result ?? undefined;
        break;
      case "CallSettled":
        if (call && data.ran) call.late ??= result ?? undefined;
        break;
      case "MessagesReplaced":
        // What a provider rejected is still shown as written. A model gets its replacement from the transcript.
        if (data.cause !== "withheld") break;
        for (const { version, message } of data.replacements) this.#withhold(version, message);
        this.messages = this.#liveBranch();
        break;
      case "Rewound":
        this.#rewinds.push({ version: event.version, to: data.to_version, restores: data.restores ?? false });
        this.messages = this.#liveBranch();
    }
  }

  #withhold(version: number, message: ChatMessage | null): void {
    const result = this.#results.get(version);
    const stored = this.#stored.get(version);
    if (result) result.message = { role: "tool", content: "", ...message, tool_call_id: result.message.tool_call_id };
    else if (stored && message) stored.message = message;
    else this.#stored.delete(version);
  }

  /** A rewind that `restores` goes on from the branch as it was at its target. An older kind only cuts the live one. */
  #liveBranch(): StoredMessage[] {
    const spans: [after: number, last: number][] = [];
    let [cursor, last] = [this.version, this.version];
    for (const { version, to, restores } of this.#rewinds.toReversed()) {
      if (version > cursor) continue;
      spans.push([version, last]);
      [cursor, last] = [restores ? to : version - 1, Math.min(last, to)];
    }
    spans.push([0, last]);
    return [...this.#stored.values()].filter(({ version }) => spans.some(([a, b]) => a < version && version <= b));
  }
}
