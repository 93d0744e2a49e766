/** A conversation's messages as they were stored, read from its events. */

import type { ModelMessage, ToolResultPart } from "ai";
import type { Schemas } from "../operations.js";
import type { Conversation } from "../store.js";
import { callsOf, FORMAT, readMessage, readOutput, type ChatMessage } from "./codec.js";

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
  version = 0;
  readonly #calls = new Map<string, StoredCall>();
  /** By version, on every branch. */
  readonly #stored = new Map<number, StoredMessage>();
  readonly #results = new Map<number, StoredResult>();
  #rewinds: { version: number; to: number; restores: boolean }[] = [];

  constructor(readonly chat: Conversation) {}

  /** Reads the events that it has not seen. */
  async catchUp(): Promise<this> {
    const known = this.version;
    for await (const event of this.chat.events(known)) {
      if (event.type === "Redacted" && known > 0) return this.#readAnew(); // what was read has been overwritten
      this.#apply(event);
    }
    return this;
  }

  #readAnew(): Promise<this> {
    [this.messages, this.#rewinds, this.version] = [[], [], 0];
    for (const map of [this.#calls, this.#stored, this.#results]) map.clear();
    return this.catchUp();
  }

  /**
   * Turns a Chat transcript into the SDK's messages. The server alone decides what a model meets and in which order.
   * A message that it renders just as it was stored gets its kept form back, and any other is read as it stands.
   */
  restore(transcript: ChatMessage[]): ModelMessage[] {
    const stored = new Map<string, StoredResult[]>();
    for (const { format, message, calls } of this.messages) {
      if (format !== FORMAT) continue;
      for (const each of [{ message, failed: false }, ...calls.flatMap((call) => call.result ?? [])]) {
        const key = likeness(each.message);
        const alike = stored.get(key) ?? [];
        alike.push(each);
        stored.set(key, alike);
      }
    }
    // Equal messages are paired from the end, since a compaction takes away the beginning.
    const found = transcript
      .toReversed()
      .map((message) => stored.get(likeness(message))?.pop() ?? { message, failed: false })
      .reverse();

    const messages: ModelMessage[] = [];
    let calls: ReturnType<typeof callsOf> = [];
    for (const { message, failed } of found) {
      if (message.role !== "tool") {
        const read = readMessage(message);
        messages.push(read);
        calls = callsOf(read);
        continue;
      }
      const place = (id: string) => calls.findIndex((call) => call.toolCallId === id);
      const toolCallId = message.tool_call_id ?? "";
      const toolName = calls[place(toolCallId)]?.toolName ?? "";
      const last = messages.at(-1);
      const results = last?.role === "tool" ? (last.content as ToolResultPart[]) : [];
      if (results.length === 0) messages.push({ role: "tool", content: results });
      results.push({ type: "tool-result", toolCallId, toolName, output: readOutput(message, failed) });
      // The log has results in the order in which they came. Some providers pair them with calls by position.
      results.sort((one, other) => place(one.toolCallId) - place(other.toolCallId));
    }
    return messages;
  }

  #apply(event: Schemas["Event"]): void {
    this.version = event.version;
    const data = event.data as unknown as EventData;
    const call = this.#calls.get(data.key);
    // An output may have been sent under its call's key. A transcript gives it the provider's id.
    const result = call &&
      data.message && { message: { ...data.message, tool_call_id: call.id }, failed: data.is_error };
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
        // What a provider rejected is still shown as written. `restore` reads its replacement from the transcript.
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

/** Equal for two Chat messages that say the same. */
export function likeness(message: ChatMessage): string {
  return JSON.stringify([message.role, message.content ?? "", message.tool_calls ?? [], message.tool_call_id]);
}
