/** A conversation's messages as they were stored, read from its steps. */

import { hasCode } from "../errors.js";
import type { Answer, Schemas } from "../operations.js";
import type { Conversation } from "../store.js";
import { keptIn, type ChatMessage } from "./codec.js";

export interface StoredMessage {
  version: number;
  format: string;
  /** The id that a page knows it by, also after it was withheld. All responses of one answer have the same. */
  id: string | undefined;
  turnId: string | undefined;
  /** A notice of turnlog's or a runner's recovery note counts as `system`, though a model gets it from the user. */
  role: "system" | "user" | "model";
  /** A model's text that was cut short, or the notice of a stop. */
  stopped: boolean;
  message: ChatMessage;
  /** What stands in the message for each text that was redacted. */
  replacements: string[];
  calls: StoredCall[];
}

export interface StoredCall {
  key: string;
  id: string;
  name: string;
  waiting: boolean;
  denied: boolean;
  /** It was aborted because its turn was cancelled. */
  stopped: boolean;
  /** Its output, or the text of its abort. */
  result?: StoredResult;
  /** An output that came after the abort, or that settled it. */
  late?: StoredResult;
}

export interface StoredResult {
  version: number;
  format: string;
  message: ChatMessage;
  failed: boolean;
}

type Page = Answer<"read_steps">;
type Step = Page["steps"][number];

const FIRST_READ = 4; // steps, and then twice as many

/** What follows the user's last message, with the part of that answer which came before a message that steered it. */
export function lastAnswer(messages: StoredMessage[]): StoredMessage[] {
  return messages.slice(startOfLastAnswer(messages)).filter(({ role }) => role !== "user");
}

function startOfLastAnswer(messages: StoredMessage[]): number {
  const start = messages.findLastIndex(({ role }) => role === "user") + 1;
  const place = messages.findLastIndex(({ role }, index) => index < start && role === "model");
  const next = messages.slice(start).find(({ role }) => role === "model");
  return areOfOneRun(messages[place], next) ? startOfLastAnswer(messages.slice(0, place + 1)) : start;
}

/** A run's responses are one message to a page, whatever a user says between them. */
export function areOfOneRun(one: StoredMessage | undefined, other: StoredMessage | undefined): boolean {
  return one?.id !== undefined && one.turnId !== undefined && one.id === other?.id && one.turnId === other.turnId;
}

/** It only holds what the server says. Which steps are on the branch, and each call's state, are decided there. */
export class History {
  /** In the order of the log, without what was rewound or withheld. */
  messages: StoredMessage[] = [];
  /** Rises when what was read has to be forgotten, as after an edit or an erasure. */
  generation = 0;
  /** The size of the messages that were read. */
  characters = 0;
  version = 0;
  /** Whether its id is unused: no message was ever stored under it. An owner or a title may have been. */
  isEmpty = true;
  /** Whether a conversation with this id has ever been erased. */
  wasErased = false;
  /** The version at which a redaction last ended a turn. */
  redactedTurns = 0;
  /** Within one epoch of one conversation, steps are only added to. */
  #era: string | undefined;
  /** The messages with a call that was open, whose steps can still grow. */
  #unfinished: number[] = [];
  readonly #calls = new Map<string, StoredCall>();
  readonly #stored = new Map<number, StoredMessage>();

  constructor(public chat: Conversation) {}

  /** Reads the steps that are new or have grown. */
  async catchUp(): Promise<this> {
    const since = Math.min(this.version, ...this.#unfinished);
    for (let last = this.#era === undefined ? undefined : FIRST_READ; ; last &&= last * 2) {
      const page = await this.#read(last);
      const era = page && `${page.erasures} ${page.epoch}`;
      if (era !== this.#era) this.#forget(era);
      if (!page) return this;
      const reaches = page.steps.some(({ role, version }) => role === "model" && version <= since);
      if (page.reach === "branch" || (reaches && this.version > 0)) return this.#take(page);
      if (this.version === 0) last = undefined;
    }
  }

  /** Reads `lastAnswer`, and little more. */
  static async readLastAnswer(chat: Conversation): Promise<StoredMessage[]> {
    for (let last = FIRST_READ; ; last *= 2) {
      const history = new History(chat);
      const page = await history.#read(last);
      if (!page) return [];
      const { messages } = history.#take(page);
      const before = messages.slice(0, startOfLastAnswer(messages));
      if (page.reach === "branch" || before.some(({ role }) => role === "model")) return lastAnswer(messages);
    }
  }

  messagesAfter(version: number): StoredMessage[] {
    return this.messages.slice(this.messages.findLastIndex((each) => each.version <= version) + 1);
  }

  async #read(last: number | undefined): Promise<Page | undefined> {
    try {
      return await this.chat.request("read_steps", { last, covered: true });
    } catch (error) {
      if (!hasCode(error, "unknown_conversation")) throw error;
      this.wasErased = Boolean((error.problem as { erasures?: number }).erasures);
      this.isEmpty = !this.wasErased;
    }
  }

  #forget(era: string | undefined): void {
    if (this.#era !== undefined) this.generation++;
    [this.#era, this.messages, this.#unfinished, this.version, this.characters] = [era, [], [], 0, 0];
    this.#calls.clear();
    this.#stored.clear();
  }

  #take(page: Page): this {
    for (const { key, call_id: id, name, state, reason } of page.calls ?? []) {
      const now = {
        key,
        id,
        name,
        waiting: state === "waiting",
        denied: reason === "denied",
        stopped: reason === "stopped",
      };
      this.#calls.set(key, Object.assign(this.#calls.get(key) ?? {}, now));
    }
    const added = page.steps.flatMap((step) => this.#takeMessages(step, page));
    for (const stored of added.sort((one, other) => one.version - other.version)) this.messages.push(stored);
    const calls = new Map(page.calls?.map((call) => [call.key, call]));
    for (const step of page.steps) this.#takeOutputs(step, page, calls);
    const open = (page.calls ?? []).filter(
      ({ state }) => state !== "answered" && state !== "aborted" && state !== "detached",
    );
    this.#unfinished = open.map((call) => call.message_version);
    this.version = page.version ?? 0;
    this.wasErased = Boolean(page.erasures);
    this.isEmpty = !page.has_messages && !this.wasErased;
    this.redactedTurns = page.redacted_turns ?? 0;
    return this;
  }

  /** Gives the step's messages that are new. */
  #takeMessages(step: Step, page: Page): StoredMessage[] {
    const original = step.earlier[0] ?? step;
    return original.messages.flatMap(({ version, format, message: written }) => {
      // What a provider rejected is still shown as written. A model gets its replacement from the transcript.
      const isWithheld = page.protected?.[version] !== undefined;
      const message = isWithheld ? step.messages.find((each) => each.version === version)?.message : written;
      if (this.#stored.has(version) || !message) return [];
      const { notice, note, partial, turn_id } = step.facts;
      const kept = keptIn(written as ChatMessage);
      const stored: StoredMessage = {
        version,
        format,
        id: kept.id ?? keptIn(message as ChatMessage).id,
        turnId: turn_id ?? undefined,
        role: notice || (note && !kept.message) ? "system" : (original.role as StoredMessage["role"]),
        stopped: partial === true || notice === true,
        message: message as ChatMessage,
        replacements: (page.replacements?.[version] ?? []).filter(Boolean),
        calls: original.calls.flatMap((call) => (call.message_version === version && this.#calls.get(call.key)) || []),
      };
      this.#stored.set(version, stored);
      this.characters += JSON.stringify(message).length;
      return stored;
    });
  }

  #takeOutputs(step: Step, page: Page, calls: Map<string, Schemas["LoggedCall"]>): void {
    const forms = [...step.earlier, step].flatMap((form) => form.outputs);
    for (const { call: slot, stored, is_error: failed } of forms) {
      const { version, format } = stored;
      const call = this.#calls.get(slot.key);
      const logged = calls.get(slot.key);
      const place = step.label === null ? "result" : "late";
      if (!call || !logged || call[place]?.version === version) continue;
      if (place === "late" ? logged.settled !== "ran" : logged.state === "detached") continue;
      const now = step.outputs.find((each) => each.stored.version === version)?.stored;
      const written = (page.protected?.[version] === undefined ? stored : now)?.message as ChatMessage | undefined;
      // An output may have been sent under its call's key. A transcript gives it the provider's id.
      call[place] = {
        version,
        format,
        message: { role: "tool", content: "", ...written, tool_call_id: call.id },
        failed,
      };
      this.characters += JSON.stringify(written ?? null).length;
    }
  }
}
