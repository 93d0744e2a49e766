/** One model request of a run, and its response on the way to the log. */

import type { AssistantModelMessage, FinishReason, LanguageModelMiddleware, ToolCallPart } from "ai";
import type { Schemas } from "../operations.js";
import type { Turn } from "../turn.js";
import { callsOf, FORMAT, parseInput, writeResponse, type AssistantPart, type Kept, type ToolOutput } from "./codec.js";
import { sdk } from "./sdk.js";

export type Model = ReturnType<typeof sdk.wrapLanguageModel>;
type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
type Content = Generated["content"][number];
type TextBlock = Extract<Content, { type: "text" | "reasoning" }>;
type StreamPart = Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;

type Request = Parameters<Model["doGenerate"]>[0];
export type Prompt = Request["prompt"];

/** Gives the prompt to send in the place of one that failed, if there is a better one. */
type Mend = (error: unknown) => Promise<Prompt | undefined>;

/** A call as the SDK has parsed it, and what it then decided. */
export interface ParsedCall extends Pick<ToolCallPart, "toolCallId" | "toolName" | "input"> {
  waitsFor?: "approval" | "client";
}

const MOST_REPAIRS = 3; // for one step

export class Step {
  /** The model to give the SDK. It notes what the real one answers. */
  readonly model: Model;
  /** The calls whose input fits their tool's schema. */
  readonly parsed: ParsedCall[] = [];

  readonly #turn: Turn;
  readonly #kept: Kept;
  #content: Content[] = [];
  readonly #streaming = new Map<string, TextBlock>();
  #ending: (Pick<Generated, "usage" | "finishReason"> & { seconds: number }) | undefined;
  #began = performance.now();
  #stored: Promise<Schemas["Call"][]> | undefined;

  /** `kept` names the UI message that the response is a part of. */
  constructor(turn: Turn, model: Model, kept: Kept, mend?: Mend) {
    this.#turn = turn;
    this.#kept = kept;
    let repairs = 0;
    let mended: Prompt | undefined; // the SDK's own retries still bring the prompt that was refused
    const ask = async <T>(request: Request, send: (request: Request) => PromiseLike<T>): Promise<T> => {
      this.#began = performance.now();
      try {
        return await send({ ...request, prompt: mended ?? request.prompt });
      } catch (error) {
        // If the repair fails too, the provider's error says more.
        const better = repairs < MOST_REPAIRS && (await mend?.(error).catch(() => undefined));
        if (!better) throw error;
        [mended, repairs] = [better, repairs + 1];
        return ask(request, send);
      }
    };
    const middleware: LanguageModelMiddleware = {
      wrapGenerate: async ({ params }) => {
        const result = await ask(params, (request) => model.doGenerate(request));
        this.#content = result.content;
        this.#end(result);
        return result;
      },
      wrapStream: async ({ params }) => {
        const result = await ask(params, (request) => model.doStream(request));
        // The SDK may try again after a stream has begun.
        [this.#content, this.#ending] = [[], undefined];
        this.#streaming.clear();
        const watch = new TransformStream<StreamPart, StreamPart>({
          transform: (part, controller) => {
            this.#note(part);
            controller.enqueue(part);
          },
        });
        return { ...result, stream: result.stream.pipeThrough(watch) };
      },
    };
    this.model = sdk.wrapLanguageModel({ model, middleware });
  }

  /** Whether the response is stored, or on its way to the log. */
  get isStored(): boolean {
    return this.#stored !== undefined;
  }

  /**
   * Stores the response, once, and returns its open calls. The first tool to run asks for this, since by then the SDK
   * has decided which calls need an approval. If none runs, the end of the step does, with the SDK's own message.
   */
  store(response?: AssistantModelMessage): Promise<Schemas["Call"][]> {
    const parsed = [...this.parsed];
    this.#stored ??= this.#write(
      response ?? { role: "assistant", content: this.#content.flatMap((part) => this.#read(part, parsed)) },
    );
    return this.#stored;
  }

  /** Ends a step in the SDK's own terms. A response that broke off is no answer, and does not join the history. */
  async finish(reason: FinishReason, response: AssistantModelMessage | undefined, text: string): Promise<void> {
    if (reason !== "error" || this.#stored) await this.store(response ?? { role: "assistant", content: [] });
    else await this.#turn.reportRequest({ ...this.#request(), outcome: "error", partial_text: text || null });
  }

  /** Keeps the text of a response that was stopped, unless the whole response is stored. */
  async stop(text: string): Promise<void> {
    if (this.#stored || !text.trim()) return;
    this.#stored = Promise.resolve([]);
    const messages = [writeResponse({ role: "assistant", content: text }, this.#kept)];
    await this.#turn.append({ format: FORMAT, messages, partial: true });
  }

  async #write(response: AssistantModelMessage): Promise<Schemas["Call"][]> {
    const written = this.#content.flatMap((part) => (part.type === "tool-call" && !part.providerExecuted ? part : []));
    const ids = callsOf(response).map((call) => call.toolCallId);
    const texts = ids.map((id, index) => (written[index]?.toolCallId === id ? written[index].input : undefined));
    const waiting = this.parsed.filter(({ waitsFor }) => waitsFor);
    const clientCalls = waiting.filter(({ waitsFor }) => waitsFor === "client").map(({ toolCallId }) => toolCallId);
    const result = await this.#turn.reportRequest({
      ...this.#request(),
      format: FORMAT,
      messages: response.content.length
        ? [writeResponse(response, { ...this.#kept, ...(clientCalls.length > 0 && { clientCalls }) }, texts)]
        : [],
      waiting: ids.filter((id) => waiting.some(({ toolCallId }) => toolCallId === id)),
    });
    return result.open_calls.filter((call) => call.response_id === result.response_id);
  }

  #request() {
    const usage = this.#ending?.usage;
    return {
      provider: this.model.provider,
      model: this.model.modelId,
      seconds: this.#ending?.seconds,
      finish_reason: this.#ending?.finishReason.raw,
      input_tokens: usage?.inputTokens.total,
      cache_read_tokens: usage?.inputTokens.cacheRead,
      cache_write_tokens: usage?.inputTokens.cacheWrite,
      output_tokens: usage?.outputTokens.total,
      reasoning_tokens: usage?.outputTokens.reasoning,
    };
  }

  #end({ usage, finishReason }: Pick<Generated, "usage" | "finishReason">): void {
    this.#ending = { usage, finishReason, seconds: (performance.now() - this.#began) / 1000 };
  }

  #note(part: StreamPart): void {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end": {
        const type = part.type.startsWith("text") ? "text" : "reasoning";
        const begun = part.type.endsWith("start") ? undefined : this.#streaming.get(`${type} ${part.id}`);
        const block: TextBlock = begun ?? { type, text: "" };
        if (!begun) {
          this.#streaming.set(`${type} ${part.id}`, block);
          this.#content.push(block);
        }
        if ("delta" in part) block.text += part.delta;
        block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
        break;
      }
      case "custom":
      case "file":
      case "reasoning-file":
      case "tool-call":
      case "tool-result":
        this.#content.push(part);
        break;
      case "finish":
        this.#end(part);
    }
  }

  /** A part of the provider's answer, as the SDK would send it back. A call takes its match out of `parsed`. */
  #read(part: Content, parsed: ParsedCall[]): AssistantPart | [] {
    const providerOptions = part.providerMetadata;
    switch (part.type) {
      case "text":
        return part.text || providerOptions ? { type: "text", text: part.text, providerOptions } : [];
      case "reasoning":
        return { type: "reasoning", text: part.text, providerOptions };
      case "custom":
        return { type: "custom", kind: part.kind, providerOptions };
      case "file":
      case "reasoning-file":
        return { type: part.type, data: part.data, mediaType: part.mediaType, providerOptions };
      case "tool-call": {
        const { toolCallId, providerExecuted } = part;
        // Some providers give several calls one id, and `repairToolCall` may change a name.
        const shared = this.#content.some(
          (other) => other !== part && other.type === part.type && other.toolCallId === toolCallId,
        );
        const place = parsed.findIndex(
          (call) => call.toolCallId === toolCallId && (!shared || call.toolName === part.toolName),
        );
        const [match] = place < 0 ? [] : parsed.splice(place, 1);
        const { toolName, input: given } = match ?? { ...part, input: parseInput(part.input) };
        const input = typeof given === "object" && given !== null ? given : {};
        return { type: "tool-call", toolCallId, toolName, input, providerExecuted, providerOptions };
      }
      case "tool-result": {
        const { toolCallId, toolName, result: value } = part;
        const type = part.isError ? "error-json" : typeof value === "string" ? "text" : "json";
        return { type: "tool-result", toolCallId, toolName, output: { type, value } as ToolOutput, providerOptions };
      }
      default:
        return [];
    }
  }
}
