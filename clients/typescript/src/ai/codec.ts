/**
 * How the AI SDK's messages are kept in the log.
 *
 * Each is stored as an OpenAI Chat message, which every reader of the log understands. Its field `turnlog` holds the
 * SDK's own message, so that signatures and other provider options come back. No transcript has that field.
 */

import type { AssistantModelMessage, ModelMessage, TextPart, ToolResultPart, UserContent } from "ai";
import { restoredOutput, restoredPart, storableOutput, storablePart, urlOf } from "./files.js";

export const FORMAT = "openai-chat";
const FRAMEWORK = "ai-sdk";
export const LEFT_OUT = "[An attachment was left out here.]";

export type ToolOutput = ToolResultPart["output"];
export type AssistantPart = Exclude<AssistantModelMessage["content"], string>[number];
type UserPart = Exclude<UserContent, string>[number];

/** Whether a page that resumes is sent an answer's reasoning, and the texts of its tools' errors. */
export interface Published {
  reasoning: boolean;
  errors: boolean;
}

/** What a Chat message has no place for. */
export interface Kept {
  /** A user's or a model's message. */
  message?: ModelMessage;
  /** The id that `useChat` knows the message by, and the metadata that it gave a user's. */
  id?: string;
  metadata?: unknown;
  /** Left out if a page that resumes is sent nothing of the response. */
  published?: Published;
  /** The ids of a response's calls that wait for the client's result, and not for an approval. */
  clientCalls?: string[];
  /** A tool's result for the model, and what the tool returned if `toModelOutput` made the one from the other. */
  output?: ToolOutput;
  returned?: unknown;
}

type ChatPart =
  | { type: "text"; text: string }
  | { type: "image_url"; image_url: { url: string } }
  | { type: "file"; file: { filename?: string; file_data?: string } };

export interface ChatMessage {
  role: string;
  content?: string | ChatPart[] | null;
  tool_calls?: { id: string; type: string; function?: { name: string; arguments: string } }[];
  tool_call_id?: string;
  turnlog?: Kept & { framework: string };
}

export function keptIn(chat: ChatMessage | undefined): Kept {
  return chat?.turnlog?.framework === FRAMEWORK ? chat.turnlog : {};
}

export function partsOf<Part>(content: string | Part[]): (Part | TextPart)[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** The calls of a response that the application answers. The provider's own stay inside the kept message. */
export function callsOf(message: ModelMessage) {
  if (message.role !== "assistant") return [];
  return partsOf(message.content).flatMap((part) => (part.type === "tool-call" && !part.providerExecuted ? part : []));
}

/** Equal for two Chat messages that say the same. */
export function likeness(message: ChatMessage): string {
  return JSON.stringify([message.role, message.content ?? "", message.tool_calls ?? [], message.tool_call_id]);
}

export function isError(output: ToolOutput): boolean {
  return ["error-text", "error-json", "execution-denied"].includes(output.type);
}

export function writeUser(user: Extract<ModelMessage, { role: "user" }>, kept: Kept = {}): ChatMessage {
  const parts = partsOf(user.content).map(storablePart);
  const [first] = parts;
  const content = parts.length > 1 || first?.type !== "text" ? parts.map(writePart) : first.text;
  const message = { ...user, content: parts };
  return { role: "user", content: parts.length ? content : "", turnlog: { framework: FRAMEWORK, ...kept, message } };
}

/** `written` has each call's arguments as the model wrote them, which a tool's schema may have transformed since. */
export function writeResponse(
  response: AssistantModelMessage,
  kept: Kept = {},
  written: (string | undefined)[] = [],
): ChatMessage {
  // The log says which calls wait for an approval.
  const parts = partsOf(response.content).filter((part) => part.type !== "tool-approval-request");
  const message = { ...response, content: parts.map(storablePart) };
  const text = parts.map((part) => (part.type === "text" ? part.text : "")).join("");
  const calls = callsOf(response).map((call, index) => ({
    id: call.toolCallId,
    type: "function",
    function: { name: call.toolName, arguments: JSON.stringify(parseInput(written[index]) ?? call.input ?? {}) },
  }));
  const turnlog = { framework: FRAMEWORK, ...kept, message };
  if (calls.length === 0) return { role: "assistant", content: text, turnlog };
  return { role: "assistant", content: text || null, tool_calls: calls, turnlog };
}

/** `call` is the call's id or its key. */
export function writeOutput(call: string, output: ToolOutput, kept: Kept = {}): ChatMessage {
  const turnlog = { framework: FRAMEWORK, ...kept, output: storableOutput(output) };
  return { role: "tool", tool_call_id: call, content: outputText(output), turnlog };
}

export function outputText(output: ToolOutput): string {
  switch (output.type) {
    case "text":
    case "error-text":
      return output.value;
    case "execution-denied":
      return output.reason ?? "This tool call was denied.";
    case "content":
      return output.value.map((part) => ("text" in part ? part.text : LEFT_OUT)).join("\n");
    default:
      return JSON.stringify(output.value);
  }
}

/** Reads any message but a tool's output. One that the SDK did not write has only what Chat can say. */
export function readMessage(chat: ChatMessage): ModelMessage {
  const { message } = keptIn(chat);
  if (message?.role === "user") return { ...message, content: partsOf(message.content).map(restoredPart) };
  if (message?.role === "assistant") return { ...message, content: partsOf(message.content).map(restoredPart) };
  if (chat.role === "system" || chat.role === "developer") return { role: "system", content: textOf(chat) };
  if (chat.role !== "assistant") return { role: "user", content: partsOf(chat.content ?? "").flatMap(readPart) };
  const calls = (chat.tool_calls ?? []).map((call) => ({
    type: "tool-call" as const,
    toolCallId: call.id,
    toolName: call.function?.name ?? call.type,
    input: parseInput(call.function?.arguments) ?? {},
  }));
  const text = textOf(chat);
  return { role: "assistant", content: [...(text ? [{ type: "text" as const, text }] : []), ...calls] };
}

export function readOutput(chat: ChatMessage, failed: boolean): ToolOutput {
  const { output } = keptIn(chat);
  return output ? restoredOutput(output) : { type: failed ? "error-text" : "text", value: textOf(chat) };
}

/** A call's arguments, unless they are cut off or not JSON. */
export function parseInput(text: string | null | undefined): unknown {
  try {
    return JSON.parse(text ?? "");
  } catch {
    return undefined;
  }
}

function textOf(chat: ChatMessage): string {
  return partsOf(chat.content ?? "")
    .map((part) => (part.type === "text" ? part.text : ""))
    .join("");
}

function writePart(part: UserPart): ChatPart {
  if (part.type === "text") return { type: "text", text: part.text };
  const url = urlOf(part);
  if (url === undefined) return { type: "text", text: LEFT_OUT };
  if (part.type === "image" || /^image(\/|$)/.test(part.mediaType)) return { type: "image_url", image_url: { url } };
  if (url.startsWith("data:")) return { type: "file", file: { filename: part.filename ?? "file", file_data: url } };
  return { type: "text", text: url }; // Chat cannot name a file by URL
}

function readPart(part: ChatPart): UserPart {
  if (part.type === "text") return { type: "text", text: part.text };
  if (part.type === "image_url") return { type: "file", mediaType: "image", data: part.image_url.url };
  const { file } = part as Partial<typeof part>; // someone else may have stored another kind of part, such as audio
  if (!file?.file_data) return { type: "text", text: LEFT_OUT };
  const mediaType = /^data:([^;,]+)/.exec(file.file_data)?.[1] ?? "application/pdf";
  return { type: "file", data: file.file_data, mediaType, filename: file.filename };
}
