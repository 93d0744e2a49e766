/** A conversation as `useChat` shows it. */

import { generateId, type ToolCallPart, type UIMessage } from "ai";
import { refusal } from "../errors.js";
import type { Conversation } from "../store.js";
import {
  FORMAT,
  isError,
  keptIn,
  outputText,
  partsOf,
  readMessage,
  readOutput,
  urlOf,
  type ToolOutput,
} from "./codec.js";
import { History, type StoredCall, type StoredMessage } from "./history.js";

type UIPart = UIMessage["parts"][number];

/**
 * The messages to give `useChat` when a page loads. Unlike a transcript, they can be read while calls are open,
 * and a compaction hides none of them.
 */
export async function loadUIMessages<Message extends UIMessage = UIMessage>(chat: Conversation): Promise<Message[]> {
  const { messages } = await new History(chat).catchUp();
  const foreign = messages.find(({ format }) => format !== FORMAT);
  if (foreign) {
    throw refusal(
      "invalid_request",
      `Only ${FORMAT} can be shown, and message ${foreign.version} is ${foreign.format}.`,
    );
  }
  return uiMessages(messages) as Message[];
}

/** The assistant's message that a run goes on with, as after an approval, or else a new one. */
export function currentAnswer(messages: StoredMessage[]): UIMessage {
  const end = messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1);
  return (
    uiMessages(end.filter(({ format }) => format === FORMAT))[0] ?? { id: generateId(), role: "assistant", parts: [] }
  );
}

function uiMessages(messages: StoredMessage[]): UIMessage[] {
  const shown: UIMessage[] = [];
  for (const stored of messages) {
    const last = shown.at(-1);
    if (stored.role === "user") {
      const { metadata } = keptIn(stored.message);
      shown.push({
        id: uiId(stored),
        role: "user",
        parts: uiParts(stored),
        ...(metadata !== undefined && { metadata }),
      });
    } else if (stored.role === "model") {
      const step: UIPart[] = [{ type: "step-start" }, ...uiParts(stored)];
      if (last?.role === "assistant") last.parts.push(...step);
      else shown.push({ id: uiId(stored), role: "assistant", parts: step });
    }
  }
  return shown;
}

export function uiId(stored: StoredMessage): string {
  return keptIn(stored.message).id ?? `turnlog-${stored.version}`;
}

function uiParts(stored: StoredMessage): UIPart[] {
  const message = readMessage(stored.message);
  if (message.role !== "user" && message.role !== "assistant") return [];
  const parts = message.role === "user" ? partsOf(message.content) : partsOf(message.content);
  const calls = [...stored.calls];
  return parts.flatMap((part): UIPart | [] => {
    switch (part.type) {
      case "text":
      case "reasoning":
        return { type: part.type, text: part.text, providerMetadata: part.providerOptions };
      case "image":
        return { type: "file", mediaType: part.mediaType ?? "image/*", url: urlOf(part) };
      case "file":
        return { type: "file", mediaType: part.mediaType, filename: part.filename, url: urlOf(part) };
      case "tool-call": {
        if (!part.providerExecuted) return toolPart(part, stateOf(calls.shift(), stored));
        const result = parts.find((other) => other.type === "tool-result" && other.toolCallId === part.toolCallId);
        return toolPart(part, result?.type === "tool-result" ? finished(result.output) : RUNNING);
      }
      default:
        return [];
    }
  });
}

const RUNNING = { state: "input-available" } as const;

function toolPart(call: ToolCallPart, state: ReturnType<typeof stateOf>): UIPart {
  const { toolName, toolCallId, input, providerExecuted } = call;
  return { type: `tool-${toolName}`, toolCallId, input, providerExecuted, ...state };
}

function stateOf(call: StoredCall | undefined, response: StoredMessage) {
  if (call?.denied) return { state: "output-denied", approval: { id: call.key, approved: false } } as const;
  const result = call?.late ?? call?.result;
  if (result) return finished(readOutput(result.message, result.failed), keptIn(result.message).returned);
  if (!call?.waiting || keptIn(response.message).clientCalls?.includes(call.id)) return RUNNING;
  return { state: "approval-requested", approval: { id: call.key } } as const;
}

function finished(output: ToolOutput, returned?: unknown) {
  if (isError(output)) return { state: "output-error", errorText: outputText(output) } as const;
  return { state: "output-available", output: returned ?? ("value" in output ? output.value : null) } as const;
}
