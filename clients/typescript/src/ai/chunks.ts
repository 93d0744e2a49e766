/**
 * The chunks of a turn's stream.
 *
 * They are those of the SDK's UI message stream, and two of turnlog's own. A `text-delta` of a response that is not yet
 * stored is published as `text`, which the server keeps if the turn dies. `reset` drops the text of a failed attempt.
 */

import type { UIMessage, UIMessageChunk } from "ai";
import type { Published } from "./codec.js";
import { sdk } from "./sdk.js";
import type { UIPart } from "./ui.js";

export type Chunk = UIMessageChunk | { type: "text"; id: string; text: string } | { type: "reset" };

export const BROKE_OFF = { type: "error", errorText: "The answer broke off." } as const;

/** The chunks that build a stored message. With `asks`, the page is also asked to answer the calls that are open. */
export function chunksOf({ parts }: UIMessage, published: Published, asks: boolean): UIMessageChunk[] {
  return parts.flatMap((part, index): UIMessageChunk[] => {
    if (part.type.startsWith("reasoning") && !published.reasoning) return [];
    const id = `earlier-${index}`;
    switch (part.type) {
      case "step-start":
        return [{ type: "start-step" }];
      case "text":
      case "reasoning":
        return [
          { type: `${part.type}-start`, id },
          { type: `${part.type}-delta`, id, delta: part.text },
          { type: `${part.type}-end`, id },
        ];
      case "file":
      case "reasoning-file":
        return [{ type: part.type, mediaType: part.mediaType, url: part.url }];
      case "custom":
      case "source-url":
        return [part];
      default:
        return toolChunks(part, published, asks);
    }
  });
}

function toolChunks(part: UIPart, published: Published, asks: boolean): UIMessageChunk[] {
  if (!sdk.isToolUIPart(part)) return [];
  const { toolCallId, providerExecuted, input } = part;
  const call = { toolCallId, toolName: sdk.getToolName(part), providerExecuted };
  // `tool-input-available` would have the page run a client-side tool again.
  const told: UIMessageChunk[] = [
    { type: "tool-input-start", ...call },
    { type: "tool-input-delta", toolCallId, inputTextDelta: JSON.stringify(input) },
  ];
  switch (part.state) {
    case "output-available":
      return [...told, { type: "tool-output-available", toolCallId, output: part.output }];
    case "output-error": {
      const errorText = published.errors ? part.errorText : "An error occurred.";
      return [{ type: "tool-input-error", ...call, input, errorText }];
    }
    case "output-denied":
      return [...told, ...approvalChunks(toolCallId, part.approval), { type: "tool-output-denied", toolCallId }];
    case "approval-requested":
    case "approval-responded":
      return asks ? [...told, ...approvalChunks(toolCallId, part.approval)] : told;
    default:
      return asks ? [{ type: "tool-input-available", ...call, input }] : told;
  }
}

function approvalChunks(toolCallId: string, { id, approved }: { id: string; approved?: boolean }): UIMessageChunk[] {
  const request = { type: "tool-approval-request", toolCallId, approvalId: id } as const;
  return approved === undefined ? [request] : [request, { type: "tool-approval-response", approvalId: id, approved }];
}
