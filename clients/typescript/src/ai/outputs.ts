import type { Tool } from "ai";
import type { Turn } from "../turn.js";
import { FORMAT, isError, outputText, writeOutput, type Kept, type ToolOutput } from "./codec.js";
import { internals } from "./sdk.js";

/** What the SDK sends a model for a tool's return value. */
export async function modelOutput(
  tool: Tool,
  toolCallId: string,
  input: unknown,
  output: unknown,
): Promise<ToolOutput> {
  return (await internals()).createToolModelOutput({ tool, toolCallId, input, output, errorMode: "none" });
}

/** What it sends for an error that a tool has thrown. */
export async function errorOutput(output: unknown): Promise<ToolOutput> {
  const call = { tool: undefined, toolCallId: "", input: undefined };
  return (await internals()).createToolModelOutput({ ...call, output, errorMode: "text" });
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
