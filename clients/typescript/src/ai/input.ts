/**
 * Finds what is new in a request, and stores it.
 *
 * The log is the history. A caller may send its whole list or only the end of it: only what follows the list's last
 * assistant message counts. The exception is a conversation that is still empty, which takes in the whole list.
 */

import type { ModelMessage, ToolCallPart, ToolSet, UIMessage } from "ai";
import { hasCode, refusal } from "../errors.js";
import type { Turn } from "../turn.js";
import {
  callsOf,
  FORMAT,
  keptIn,
  likeness,
  parseInput,
  partsOf,
  readMessage,
  writeOutput,
  writeResponse,
  writeUser,
  type ChatMessage,
  type Kept,
} from "./codec.js";
import type { History, StoredCall, StoredMessage } from "./history.js";
import { storeOutput } from "./outputs.js";
import { sdk } from "./sdk.js";
import { uiId, uiMessages } from "./ui.js";

/** The body that `useChat` posts. */
export interface UIRequest {
  messages: UIMessage[];
  trigger?: string;
}

export interface Input {
  prompt?: string | ModelMessage[];
  messages?: ModelMessage[];
  ui?: UIRequest;
}

/** A request's messages. A user's message from `useChat` comes with its id. */
export type Incoming = { message: ModelMessage; kept?: Kept }[];

/** A person's answer to a waiting call. */
export interface Verdict {
  call: StoredCall;
  approved: boolean;
  reason?: string | undefined;
}

const IMPORTED = "ai-sdk-import"; // the response id of a history from before turnlog

export async function readInput({ prompt, messages, ui }: Input, tools?: ToolSet): Promise<Incoming> {
  if ([prompt, messages, ui].filter((given) => given !== undefined).length > 1) {
    throw refusal("invalid_request", "Give only one of prompt, messages and ui.");
  }
  if (typeof prompt === "string") return [{ message: { role: "user", content: prompt } }];
  if (ui === undefined) return (prompt ?? messages ?? []).map((message) => ({ message }));
  try {
    const incoming: Incoming = [];
    for (const each of ui.messages) {
      if (each.role === "system") throw new Error("a browser may not send a system message");
      const parts = each.parts.filter((part) => !("preliminary" in part && part.preliminary));
      const converted = await sdk.convertToModelMessages([{ ...each, parts }], { tools });
      incoming.push(...converted.map((message) => ({ message, kept: { id: each.id, metadata: each.metadata } })));
    }
    return incoming;
  } catch (cause) {
    throw refusal("invalid_request", `ui is not what useChat sends. ${String(cause)}`, { cause });
  }
}

/**
 * Gives an empty conversation the caller's earlier messages. That happens outside the turn, whose unclaimed calls
 * count as never run: of a hanging call from before, nobody knows.
 */
export async function importEarlier(history: History, incoming: Incoming, tools: ToolSet): Promise<void> {
  const end = startOfNew(incoming);
  if (end === 0 || !(await history.catchUp()).isEmpty) return;
  // Results that follow the last response belong to the history too.
  const earlier = incoming.filter(({ message }, index) => index < end || message.role === "tool");
  const answered = new Set(toolParts(incoming.slice(end)).map((part) => "toolCallId" in part && part.toolCallId));
  const last = incoming[end - 1]?.message;
  const asked = new Set(approvalRequests(incoming.slice(end - 1)).map((request) => request.toolCallId));
  const open = (last ? callsOf(last) : []).filter((call) => !answered.has(call.toolCallId));
  const clientCalls = open.filter((call) => isClientTool(tools, call.toolName)).map((call) => call.toolCallId);
  const waiting = open.map((call) => call.toolCallId).filter((id) => asked.has(id) || clientCalls.includes(id));

  const messages = earlier.flatMap(({ message, kept }): ChatMessage[] => {
    if (message.role === "system") return [];
    if (message.role === "user") return [writeUser(message, kept)];
    if (message.role === "assistant") return [writeResponse(message, { id: kept?.id, clientCalls })];
    return message.content.flatMap((part) =>
      part.type === "tool-result" ? writeOutput(part.toolCallId, part.output) : [],
    );
  });
  try {
    await history.chat.append({
      format: FORMAT,
      messages,
      waiting,
      response_id: IMPORTED,
      expected_version: history.version,
    });
  } catch (error) {
    if (!hasCode(error, "version_conflict")) throw error; // another request was first
  }
}

/**
 * Stores the request's new messages, results and denials. Returns its answers to waiting calls.
 * The history has yet to catch up with these writes.
 */
export async function storeNew(
  turn: Turn,
  history: History,
  incoming: Incoming,
  tools: ToolSet,
  regenerate: boolean,
): Promise<Verdict[]> {
  if (turn.began.open_calls.some((call) => call.response_id === IMPORTED)) {
    await history.chat.request("repair", { scope: "own_turn", response_ids: [IMPORTED] });
  }
  await history.catchUp();
  const fresh = incoming.slice(startOfNew(incoming));
  const waitingCall = (id: string | undefined) => findWaiting(turn, history, incoming, id);

  const verdicts = new Map<StoredCall, Verdict>();
  let results = 0;
  for (const part of toolParts(fresh)) {
    if (part.type === "tool-result") {
      const call = waitingCall(part.toolCallId);
      // A caller cannot make up the result of a tool that the server runs.
      if (!call || !isClientTool(tools, call.name)) continue;
      await storeOutput(turn, call.key, part.output);
      results++;
      continue;
    }
    const request = approvalRequests(incoming).findLast(({ approvalId }) => approvalId === part.approvalId);
    const call = waitingCall(request?.toolCallId ?? part.approvalId);
    if (!call || verdicts.has(call)) continue;
    verdicts.set(call, { call, approved: part.approved, reason: part.reason });
    if (!part.approved) await turn.abort(call.key, { reason: "denied", note: part.reason });
  }

  const users = fresh.flatMap(({ message, kept }) => (message.role === "user" ? writeUser(message, kept) : []));
  // `sendAutomaticallyWhen` sends back the finished calls of a run that someone has just stopped.
  const onlyRepeats = toolParts(fresh).length > 0 && users.length + results + verdicts.size === 0;
  if (onlyRepeats && wasStopped(history.messages)) {
    throw refusal("conflict", "The run was stopped, and the request has nothing new. Regenerate, or send a message.");
  }
  const { known, rewindTo } = await compare(history, users, regenerate);
  // Of several messages that the log has never seen, or of one that is sent again, some may be the erased ones.
  if (history.wasErased && known === 0 && users.length > (regenerate ? 0 : 1)) {
    throw refusal("unknown_conversation", "The conversation was erased. To start afresh, send one new message.");
  }
  if (rewindTo !== undefined) await history.chat.request("rewind", { to_version: rewindTo, turn_id: turn.id });
  if (known < users.length) await turn.append({ format: FORMAT, messages: users.slice(known) });
  // A user's message has replaced the calls that were still waiting.
  return users.length > known ? [] : [...verdicts.values()];
}

/** Says whether the model has had the last word. */
export function isAnswered(messages: StoredMessage[]): boolean {
  const last = messages.at(-1);
  return last?.role === "model" && last.calls.length === 0 && !last.stopped;
}

/** Says whether the last run was cut short. The log tells that by a notice, or by the aborts of its calls. */
function wasStopped(messages: StoredMessage[]): boolean {
  const last = messages.at(-1);
  return last !== undefined && (last.stopped || last.calls.some(({ stopped }) => stopped));
}

/** The SDK's request and response for each verdict, which make it run an approved tool or report a denial. */
export function approvalMessages(turn: Turn, history: History, verdicts: Verdict[]): ModelMessage[] {
  const requests = verdicts.flatMap(({ call }) => {
    const { part, written } = callPart(turn, history, call);
    const request = { approvalId: call.key, toolCallId: call.id, inputSchemaInput: written };
    return part ? [part, { type: "tool-approval-request" as const, ...request }] : [];
  });
  const responses = verdicts.map(({ call, approved, reason }) => ({
    type: "tool-approval-response" as const,
    approvalId: call.key,
    approved,
    reason,
  }));
  return [
    { role: "assistant", content: requests },
    { role: "tool", content: responses },
  ];
}

/** How many of the request's user messages the log has, and the version to rewind to if the request branches off. */
async function compare(history: History, users: ChatMessage[], regenerate: boolean) {
  const stored = history.messages;
  if (users.some((user) => keptIn(user).id !== undefined)) {
    const find = (user?: ChatMessage) => stored.findLast((each) => isUser(each) && uiId(each) === keptIn(user).id);
    const known = users.findLastIndex(find) + 1;
    const sent = users[known - 1];
    const twin = sent && find(sent);
    if (!sent || !twin || known < users.length) return { known };
    const edited = !saysTheSame(await asAPageSendsIt(history, twin), sent);
    if (edited) return { known: known - 1, rewindTo: twin.version - 1 };
    // Trying again after a failure goes on from where the run stopped, so that no finished tool runs twice.
    const unfinished = twin === stored.findLast(isUser) && !isAnswered(stored);
    if (!unfinished) return { known, rewindTo: regenerate ? twin.version : undefined };
    const stop = stored[stored.findLastIndex((each) => !each.stopped) + 1]; // the text that was cut short goes
    return { known, rewindTo: stop && stop.version - 1 };
  }
  // Without ids, the request may begin with messages of failed requests. Its last is a retry only if unanswered.
  const storedUsers: StoredMessage[] = [];
  for (let place = stored.length - 1; place >= 0 && storedUsers.length < users.length; place--) {
    storedUsers.unshift(...stored.slice(place, place + 1).filter(isUser));
  }
  const most = Math.min(storedUsers.length, stored.at(-1)?.role === "user" ? users.length : users.length - 1);
  for (let known = most; known > 0; known--) {
    const tail = storedUsers.slice(-known);
    if (tail.every((each, index) => saysTheSame(each, users[index]))) return { known };
  }
  return { known: 0 };
}

/** Another writer's message comes back from a page in the SDK's form, which must not count as an edit. */
async function asAPageSendsIt({ chat }: History, stored: StoredMessage): Promise<StoredMessage> {
  if (keptIn(stored.message).message) return stored;
  const [sent] = await sdk.convertToModelMessages(await uiMessages(chat, [stored]));
  return sent?.role === "user" ? { ...stored, message: writeUser(sent) } : stored;
}

function isUser(message: StoredMessage): boolean {
  return message.role === "user";
}

/** A caller's copy still has the texts that were redacted from the stored message, so any text fits in their places. */
function saysTheSame({ message, replacements }: StoredMessage, sent: ChatMessage | undefined): boolean {
  if (sent === undefined) return false;
  const marks = replacements.map((replacement) => JSON.stringify(replacement).slice(1, -1));
  const pieces = marks.reduce((all, mark) => all.flatMap((piece) => piece.split(mark)), [likeness(message)]);
  const text = likeness(sent);
  if (pieces.length === 1) return text === pieces[0];
  let from = 0;
  for (const piece of pieces) {
    const at = text.indexOf(piece, from);
    if (at < 0) return false;
    from = at + piece.length;
  }
  return true;
}

/** Finds a waiting call by its key or its id. Providers reuse ids, so the caller's copy of the call must agree. */
function findWaiting(
  turn: Turn,
  history: History,
  incoming: Incoming,
  name: string | undefined,
): StoredCall | undefined {
  const call = history.messages
    .flatMap((message) => message.calls)
    .find((each) => each.waiting && (each.key === name || each.id === name));
  // One that waits for its sub-agent is not a person's or a client's to answer.
  if (turn.began.open_calls.some(({ key, children }) => key === call?.key && children?.length)) return undefined;
  if (!call || call.key === name) return call;
  const theirs = incoming.flatMap(({ message }) => callsOf(message)).findLast((part) => part.toolCallId === name);
  const ours = callPart(turn, history, call).part;
  const agrees = theirs?.toolName === ours?.toolName && JSON.stringify(theirs?.input) === JSON.stringify(ours?.input);
  return theirs === undefined || agrees ? call : undefined;
}

function callPart(turn: Turn, history: History, call: StoredCall): { part?: ToolCallPart; written: unknown } {
  const logged = turn.began.open_calls.find(({ key }) => key === call.key);
  const written = parseInput(logged?.arguments);
  const response = history.messages.findLast((message) => message.calls.includes(call));
  if (response && keptIn(response.message).message) {
    return { part: callsOf(readMessage(response.message))[response.calls.indexOf(call)], written };
  }
  return { part: { type: "tool-call", toolCallId: call.id, toolName: call.name, input: written ?? {} }, written };
}

function isClientTool(tools: ToolSet, name: string): boolean {
  return Object.hasOwn(tools, name) && tools[name]?.execute === undefined;
}

function startOfNew(incoming: Incoming): number {
  return incoming.findLastIndex(({ message }) => message.role === "assistant") + 1;
}

function toolParts(incoming: Incoming) {
  return incoming.flatMap(({ message }) => (message.role === "tool" ? message.content : []));
}

function approvalRequests(incoming: Incoming) {
  return incoming
    .flatMap(({ message }) => (message.role === "assistant" ? partsOf(message.content) : []))
    .filter((part) => part.type === "tool-approval-request");
}
