import type { JSONValue, Tool } from "ai";
import type { Turn } from "../turn.js";
import { FORMAT, isError, outputText, writeOutput, type Kept, type ToolOutput } from "./codec.js";

/** What the SDK sends a model for a tool's return value. */
export async function modelOutput(
  tool: Tool,
  toolCallId: string,
  input: unknown,
  output: unknown,
): Promise<ToolOutput> {
  if (tool.toModelOutput) return tool.toModelOutput({ toolCallId, input, output });
  if (typeof output === "string") return { type: "text", value: output };
  return { type: "json", value: (output ?? null) as JSONValue };
}

export function errorOutput(error: unknown): ToolOutput {
  const said = error instanceof Error ? error.message : (error ?? "unknown error");
  return { type: "error-text", value: typeof said === "string" ? said : JSON.stringify(said) };
}

/** Stores the result of the call with this key. After the call was aborted, it is taken as a late output. */
export async function storeOutput(turn: Turn, key: string, output: ToolOutput, kept?: Kept): Promise<void> {
  // A Chat message cannot say that it is an error, and a bare output has no place for the SDK's own form.
  if (isError(output) || (output.type === "text" && !output.providerOptions && !kept)) {
    await turn.output(key, { output: outputText(output), is_error: isError(output) });
  } else {
    await turn.append({ format: FORMAT, messages: [writeOutput(key, output, kept)] });
  }
}
