/** One model request of a run, and its response on the way to the log. */

import { wrapLanguageModel, type AssistantModelMessage, type FinishReason, type LanguageModelMiddleware } from "ai";
import type { Schemas } from "../operations.js";
import type { Turn } from "../turn.js";
import { callsOf, FORMAT, parseInput, writeResponse, type AssistantPart, type ToolOutput } from "./codec.js";

export type Model = Parameters<typeof wrapLanguageModel>[0]["model"];
type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
type Content = Generated["content"][number];
type TextBlock = Extract<Content, { type: "text" | "reasoning" }>;
type StreamPart = Awaited<ReturnType<Model["doStream"]>>["stream"] extends ReadableStream<infer Part> ? Part : never;

type Request = Parameters<Model["doGenerate"]>[0];
export type Prompt = Request["prompt"];

/** Gives the prompt to send in the place of one that failed, if there is a better one. */
type Mend = (error: unknown) => Promise<Prompt | undefined>;

const MOST_REPAIRS = 3; // for one step

export class Step {
  /** The model to give the SDK. It notes what the real one answers. */
  readonly model: Model;
  /** By call id: the input that the tool's schema gave, and the calls that wait for a person or for the client. */
  readonly inputs = new Map<string, unknown>();
  readonly approvals = new Set<string>();
  readonly clientCalls = new Set<string>();

  readonly #turn: Turn;
  readonly #messageId: string;
  #content: Content[] = [];
  readonly #streaming = new Map<string, TextBlock>();
  #ending: (Pick<Generated, "usage" | "finishReason"> & { seconds: number }) | undefined;
  #began = performance.now();
  #stored: Promise<Schemas["Call"][]> | undefined;

  /** `messageId` is the id of the UI message that the response is a part of. */
  constructor(turn: Turn, model: Model, messageId: string, mend?: Mend) {
    this.#turn = turn;
    this.#messageId = messageId;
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
      specificationVersion: "v3",
      wrapGenerate: async ({ params }) => {
        const result = await ask(params, (request) => model.doGenerate(request));
        this.#content = result.content;
        this.#end(result);
        return result;
      },
      wrapStream: async ({ params }) => {
        const result = await ask(params, (request) => model.doStream(request));
        const watch = new TransformStream<StreamPart, StreamPart>({
          transform: (part, controller) => {
            this.#note(part);
            controller.enqueue(part);
          },
        });
        return { ...result, stream: result.stream.pipeThrough(watch) };
      },
    };
    this.model = wrapLanguageModel({ model, middleware });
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
    this.#stored ??= this.#write(
      response ?? { role: "assistant", content: this.#content.flatMap((part) => this.#read(part)) },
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
    const messages = [writeResponse({ role: "assistant", content: text }, { id: this.#messageId })];
    await this.#turn.append({ format: FORMAT, messages, partial: true });
  }

  async #write(response: AssistantModelMessage): Promise<Schemas["Call"][]> {
    const written = this.#content.flatMap((part) => (part.type === "tool-call" && !part.providerExecuted ? part : []));
    const ids = callsOf(response).map((call) => call.toolCallId);
    const texts = ids.map((id, index) => (written[index]?.toolCallId === id ? written[index].input : undefined));
    const clientCalls = [...this.clientCalls].filter((id) => !this.approvals.has(id));
    const result = await this.#turn.reportRequest({
      ...this.#request(),
      format: FORMAT,
      messages: response.content.length
        ? [writeResponse(response, { id: this.#messageId, ...(clientCalls.length > 0 && { clientCalls }) }, texts)]
        : [],
      waiting: ids.filter((id) => this.approvals.has(id) || this.clientCalls.has(id)),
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
      case "file":
      case "tool-call":
      case "tool-result":
        this.#content.push(part);
        break;
      case "finish":
        this.#end(part);
    }
  }

  /** A part of the provider's answer, as the SDK would send it back. */
  #read(part: Content): AssistantPart | [] {
    const providerOptions = part.providerMetadata;
    switch (part.type) {
      case "text":
        return part.text ? { type: "text", text: part.text, providerOptions } : [];
      case "reasoning":
        return { type: "reasoning", text: part.text, providerOptions };
      case "file":
        return { type: "file", data: part.data, mediaType: part.mediaType, providerOptions };
      case "tool-call": {
        const { toolCallId, toolName, providerExecuted } = part;
        const given = this.inputs.get(toolCallId) ?? parseInput(part.input);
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
