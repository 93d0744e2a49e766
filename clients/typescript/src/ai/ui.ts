/**
 * A conversation as `useChat` shows it.
 *
 * A message that the SDK wrote is shown from its kept form. `messages()` lacks what only that holds: its id, its
 * reasoning, its metadata, and outputs as JSON. Every other message, in any format, is shown from `messages()`.
 */

import type { ToolCallPart, UIMessage } from "ai";
import type { Schemas } from "../operations.js";
import type { Conversation } from "../store.js";
import {
  FORMAT,
  isError,
  keptIn,
  LEFT_OUT,
  outputText,
  parseInput,
  partsOf,
  readMessage,
  readOutput,
  type ToolOutput,
} from "./codec.js";
import { referenceOf, urlOf } from "./files.js";
import { areOfOneRun, History, lastAnswer, type StoredCall, type StoredMessage, type StoredResult } from "./history.js";
import { sdk } from "./sdk.js";

export type UIPart = UIMessage["parts"][number];
type Shown = Schemas["ShownMessage"];

/**
 * The messages to give `useChat` when a page loads. Unlike a transcript, they can be read while calls are open,
 * and a compaction hides none of them.
 */
export async function loadUIMessages<Message extends UIMessage = UIMessage>(chat: Conversation): Promise<Message[]> {
  const { messages } = await new History(chat).catchUp();
  return (await uiMessages(chat, messages)) as Message[];
}

/**
 * The assistant's message that a run goes on with, as after an approval, or else a new one. A page's `last` message
 * may be one that broke off and was not stored. The page goes on in it, so the new one takes its id.
 */
export async function currentAnswer({ chat, messages }: History, last: UIMessage | undefined): Promise<UIMessage> {
  const [answer] = await uiMessages(chat, lastAnswer(messages));
  const brokeOff = last?.role === "assistant" && !messages.some((stored) => uiId(stored) === last.id);
  return answer ?? { id: brokeOff ? last.id : sdk.generateId(), role: "assistant", parts: [] };
}

export function uiId(stored: StoredMessage): string {
  return stored.id ?? `turnlog-${stored.version}`;
}

export async function uiMessages(chat: Conversation, messages: StoredMessage[]): Promise<UIMessage[]> {
  const said = messages.filter(({ role }) => role !== "system");
  const shownAt = await readShown(chat, said.filter(needsShown));
  if (said.some(hasForeignWaitingCall)) await showSubAgentsAsRunning(chat, shownAt.values());
  const calls = new Map(said.flatMap((stored) => stored.calls).map((call) => [call.key, call]));
  const all: UIMessage[] = [];
  let answer: UIMessage | undefined;
  let response: StoredMessage | undefined;
  for (const stored of said) {
    const { message, metadata } = keptIn(stored.message);
    const shown = shownAt.get(stored.version);
    // A response of several items is shown whole at its first.
    const parts = message ? keptParts(stored, shown) : shown && (await shownParts(chat, shown, calls));
    if (!parts) continue;
    if (stored.role === "user") {
      const role = shown?.role === "tool" ? "assistant" : "user"; // an output that answers no call of the log
      all.push({ id: uiId(stored), role, parts, ...(metadata !== undefined && { metadata }) });
      continue;
    }
    // An answer stands behind the messages that have steered it.
    if (answer && (answer === all.at(-1) || areOfOneRun(response, stored))) all.splice(all.lastIndexOf(answer), 1);
    else answer = { id: uiId(stored), role: "assistant", parts: [] };
    answer.parts.push({ type: "step-start" }, ...parts);
    all.push(answer);
    response = stored;
  }
  return all;
}

function hasForeignWaitingCall({ message, calls }: StoredMessage): boolean {
  return !keptIn(message).message && calls.some(({ waiting }) => waiting);
}

/** A call also waits while its sub-agent does, but nobody is to decide on it. */
async function showSubAgentsAsRunning(chat: Conversation, messages: Iterable<Shown>): Promise<void> {
  const undecided = new Set((await chat.waitingCalls()).map(({ key }) => key));
  for (const part of [...messages].flatMap(({ parts }) => parts)) {
    if (part.type === "tool_call" && part.state === "waiting" && !undecided.has(part.key ?? "")) part.state = "running";
  }
}

/** Only `messages()` says whether a call that waits has been approved. */
function needsShown({ message, calls }: StoredMessage): boolean {
  return !keptIn(message).message || calls.some((call) => call.waiting || hasForeignResult(call));
}

function hasForeignResult({ late, result }: StoredCall): boolean {
  return ((late ?? result)?.format ?? FORMAT) !== FORMAT;
}

/** Reads the pages of `messages()` from the end back to the first of these. */
async function readShown(chat: Conversation, [first]: StoredMessage[]): Promise<Map<number, Shown>> {
  const found = new Map<number, Shown>();
  if (!first) return found;
  for (let limit = 16, before: string | undefined; ; limit = Math.min(limit * 4, 1000)) {
    const { messages, has_older } = await chat.messages({ limit, before });
    for (const message of messages) found.set(message.version, message);
    const [oldest] = messages;
    if (!has_older || !oldest || oldest.version <= first.version) return found;
    before = oldest.id;
  }
}

function keptParts(stored: StoredMessage, shown: Shown | undefined): UIPart[] {
  const message = readMessage(stored.message);
  if (message.role !== "user" && message.role !== "assistant") return [];
  const parts = message.role === "user" ? partsOf(message.content) : partsOf(message.content);
  const calls = [...stored.calls];
  return parts.flatMap((part): UIPart | [] => {
    switch (part.type) {
      case "text":
      case "reasoning":
        return { type: part.type, text: part.text, providerMetadata: part.providerOptions };
      case "custom":
        return { type: "custom", kind: part.kind, providerMetadata: part.providerOptions };
      case "reasoning-file":
        return { type: part.type, mediaType: part.mediaType, url: urlOf(part) ?? "" };
      case "file": {
        const { mediaType, filename } = part;
        return { type: "file", mediaType, filename, url: urlOf(part) ?? "", providerReference: referenceOf(part) };
      }
      case "tool-call": {
        if (!part.providerExecuted) return toolPart(part, keptState(calls.shift(), stored, shown));
        const result = parts.find((other) => other.type === "tool-result" && other.toolCallId === part.toolCallId);
        return toolPart(part, result?.type === "tool-result" ? finished(result.output) : RUNNING);
      }
      default:
        return [];
    }
  });
}

async function shownParts(chat: Conversation, shown: Shown, calls: Map<string, StoredCall>): Promise<UIPart[]> {
  const parts: UIPart[] = [];
  for (const part of shown.parts) {
    switch (part.type) {
      case "reasoning":
        if (part.text) parts.push({ type: "reasoning", text: part.text });
        break;
      case "text":
        parts.push({ type: "text", text: part.text });
        for (const { url, title } of part.citations ?? []) {
          if (url) parts.push({ type: "source-url", sourceId: url, url, title: title ?? undefined });
        }
        break;
      case "file":
        parts.push(await filePart(chat, part));
        break;
      case "tool_call": {
        const { call_id: toolCallId = "", name: toolName = "", hosted } = part;
        const input = parseInput(part.arguments) ?? part.arguments ?? {};
        const call = calls.get(part.key ?? "");
        const result = call?.late ?? call?.result;
        const state = result && keptIn(result.message).output ? resultState(result) : shownState(part);
        parts.push(toolPart({ toolCallId, toolName, input, providerExecuted: hosted || undefined }, state));
        for (const file of part.files ?? []) parts.push(await filePart(chat, file));
      }
    }
  }
  return parts;
}

/** A page cannot fetch from turnlog, so a file that is stored there comes in its part, as one from `useChat` does. */
async function filePart(chat: Conversation, file: Schemas["FilePart"]): Promise<UIPart> {
  const { id, media_type: mediaType, name } = file;
  const url = id ? `data:${mediaType};base64,${Buffer.from(await chat.file(id)).toString("base64")}` : file.url;
  return url ? { type: "file", mediaType, filename: name ?? undefined, url } : { type: "text", text: LEFT_OUT };
}

const RUNNING = { state: "input-available" } as const;
const denied = (id: string) => ({ state: "output-denied", approval: { id, approved: false } }) as const;

function toolPart(call: Omit<ToolCallPart, "type">, state: ReturnType<typeof keptState>): UIPart {
  const { toolName, toolCallId, input, providerExecuted } = call;
  return { type: `tool-${toolName}`, toolCallId, input, providerExecuted, ...state };
}

function keptState(call: StoredCall | undefined, response: StoredMessage, shown: Shown | undefined) {
  if (!call) return RUNNING;
  if (call.denied) return denied(call.key);
  const result = call.late ?? call.result;
  if (result && !hasForeignResult(call)) return resultState(result);
  if (!result && (!call.waiting || keptIn(response.message).clientCalls?.includes(call.id))) return RUNNING;
  const twin = shown?.parts.find((part) => part.type === "tool_call" && part.key === call.key);
  return twin?.type === "tool_call" ? shownState(twin) : RUNNING;
}

function shownState({ key: id, state, reason, approved, output, is_error }: Schemas["ToolCallPart"]) {
  if (id && reason === "denied") return denied(id);
  if (id && state === "waiting") {
    if (approved) return { state: "approval-responded", approval: { id, approved } } as const;
    return { state: "approval-requested", approval: { id } } as const;
  }
  if (state !== "answered" && state !== "aborted") return RUNNING;
  return finished({ type: is_error ? "error-text" : "text", value: output ?? "" });
}

function resultState({ message, failed }: StoredResult) {
  return finished(readOutput(message, failed), keptIn(message).returned);
}

function finished(output: ToolOutput, returned?: unknown) {
  if (isError(output)) return { state: "output-error", errorText: outputText(output) } as const;
  return { state: "output-available", output: returned ?? ("value" in output ? output.value : null) } as const;
}
