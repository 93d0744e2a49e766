/**
 * One `generateText` or `streamText` under a turn.
 *
 * The SDK swallows what its callbacks throw, and hands a tool's error to the model. So a failure to store something
 * is noted here, and thrown again before the next model request and at the end of the run.
 */

import {
  gateway,
  type LanguageModel,
  type ModelMessage,
  type PrepareStepFunction,
  type StepResult,
  type Tool,
  type ToolExecutionOptions,
  type ToolSet,
  type UIMessage,
} from "ai";
import { convertToLanguageModelPrompt } from "ai/internal";
import { hasCode, refusal } from "../errors.js";
import type { Schemas } from "../operations.js";
import type { Conversation, Store, TurnOptions } from "../store.js";
import { anySignal } from "../transport.js";
import type { Turn } from "../turn.js";
import { borrow, giveBack } from "./cache.js";
import { FORMAT, readMessage, type Kept, type ToolOutput } from "./codec.js";
import { approvalMessages, importEarlier, isAnswered, readInput, storeNew, type Input, type Verdict } from "./input.js";
import { errorOutput, modelOutput, storeOutput } from "./outputs.js";
import { repairRejection } from "./rejections.js";
import { Step, type Model, type Prompt } from "./step.js";
import type { Transcript } from "./transcript.js";
import { Transforms, type Redaction } from "./transforms.js";
import { currentAnswer } from "./ui.js";

export type RunOptions = Pick<TurnOptions, "lease_seconds" | "on_busy" | "wait_seconds">;

type Conversion = Parameters<typeof convertToLanguageModelPrompt>[0];
type System = Conversion["prompt"]["system"];

/** The SDK's settings that a run reads or wraps. */
export interface RunSettings extends Input {
  tools?: ToolSet;
  system?: System;
  experimental_download?: Conversion["download"];
  abortSignal?: AbortSignal;
  prepareStep?: PrepareStepFunction;
  experimental_prepareStep?: PrepareStepFunction;
  experimental_transform?: unknown;
  onStepFinish?: (step: StepResult<ToolSet>) => unknown;
}

const claims = new WeakMap<object, Schemas["StartedCall"]>();

/** The call that a tool is running, from the second argument of its `execute`. Pass on its `idempotency_key`. */
export function claimedCall(options: ToolExecutionOptions): Schemas["StartedCall"] {
  const call = claims.get(options);
  if (!call) throw refusal("invalid_request", "This tool is not run by turnlog's generateText or streamText.");
  return call;
}

const running = new WeakMap<Store, Map<string, Run>>();

/** `chat.redact` for a tool or a callback, whose run goes on without the texts. */
export function redact(chat: Conversation, fields: Redaction): Promise<Schemas["RedactionReceipt"]> {
  return (running.get(chat.store)?.get(chat.id) ?? chat).redact(fields);
}

export class Run {
  /** The text that the reader has been given of a response that is still coming. */
  streamed = "";
  /** The UI message that the run adds to, as it was when the run began. */
  answer: UIMessage = currentAnswer([]);
  readonly #transcript: Transcript;
  readonly #transforms: Transforms | undefined;
  readonly #given: RunSettings;
  /** System messages among the caller's are sent first, like `system`, and not stored. */
  readonly #system: ModelMessage[];
  #verdicts: Verdict[] = [];
  #messages: ModelMessage[] = [];
  readonly #steps: Step[] = [];
  readonly #redactions: Redaction[] = [];
  readonly #taken = new Set<string>();
  readonly #writes = new Set<Promise<unknown>>();
  #reading = false; // a run that is stopped may end in the middle of a read
  #responseMessages = 0;
  #failure: { error: unknown } | undefined;
  #ended: Promise<unknown> | undefined;

  private constructor(
    readonly turn: Turn,
    transcript: Transcript,
    given: RunSettings,
    system: ModelMessage[],
  ) {
    this.#transcript = transcript;
    this.#transforms = given.experimental_transform
      ? new Transforms(turn, transcript.history, this.#redactions)
      : undefined;
    this.#given = given;
    this.#system = system;
  }

  /** Takes the lease, and stores what is new in the request. */
  static async begin(chat: Conversation, given: RunSettings, options: RunOptions = {}): Promise<Run> {
    const tools = given.tools ?? {};
    const incoming = await readInput(given, tools);
    const transcript = borrow(chat);
    const { history } = transcript;
    await importEarlier(history, incoming, tools);
    const turn = await chat.beginTurn({ ...options, claims: true }, { signal: given.abortSignal });
    const system = incoming.map(({ message }) => message).filter(({ role }) => role === "system");
    const run = new Run(turn, transcript, given, system);
    running.set(chat.store, (running.get(chat.store) ?? new Map<string, Run>()).set(chat.id, run));
    try {
      run.#verdicts = await storeNew(turn, history, incoming, tools, given.ui?.trigger === "regenerate-message");
      await run.#start();
      run.answer = currentAnswer(history.messages);
    } catch (error) {
      await run.abandon();
      throw error;
    }
    return run;
  }

  /** The caller's settings, with the log's messages and with the hooks that keep the log. */
  get settings() {
    const { tools } = this.#given;
    return {
      ...this.#given,
      prompt: undefined,
      ui: undefined,
      messages: this.#messages,
      allowSystemInMessages: true,
      experimental_toolApprovalSecret: undefined, // an approved call comes from the log, and not from the client
      tools: tools && Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, this.#wrap(tool)])),
      abortSignal: anySignal(this.turn.signal, this.#given.abortSignal),
      prepareStep: this.#prepareStep,
      onStepFinish: this.#onStepFinish,
    };
  }

  /** Whether the response of the step with this number has gone to the log. */
  isStored(step: number): boolean {
    return this.#steps[step]?.isStored ?? true;
  }

  async redact(fields: Redaction): Promise<Schemas["RedactionReceipt"]> {
    const receipt = await this.turn.redact(fields);
    this.#redactions.push(fields);
    return receipt;
  }

  get #step(): Step | undefined {
    return this.#steps.at(-1);
  }

  /** Ends the turn, and throws if anything could not be stored. */
  async end(): Promise<void> {
    await this.abandon();
    if (this.#failure) throw this.#failure.error;
  }

  /** Ends the turn, for a caller that has an error of its own to report. */
  async abandon(): Promise<void> {
    this.#ended ??= this.#windUp().catch(() => undefined);
    await this.#ended;
  }

  async #windUp(): Promise<void> {
    await Promise.allSettled(this.#writes); // a result on its way to the log must not become a late one
    // A cancelled turn has a few seconds to store its text. One that has ended is refused, and is ended all the same.
    if (this.turn.signal.aborted) await this.#step?.stop(this.streamed).catch(() => undefined);
    await this.#storing(async () => this.#transforms?.eraseOriginals()).catch(() => undefined);
    const { chat } = this.#transcript.history;
    if (running.get(chat.store)?.get(chat.id) === this) running.get(chat.store)?.delete(chat.id);
    await this.#storing(() => this.turn.end());
    if (!this.#reading) giveBack(this.#transcript);
  }

  async #start(): Promise<void> {
    const { history } = this.#transcript;
    if (this.#verdicts.length > 0) {
      await history.catchUp();
      // No transcript can be read before the approved calls have run. Until then, their tools get what was said.
      const said = history.messages.filter(({ format, calls }) => format === FORMAT && calls.length === 0);
      this.#messages = [
        ...said.map(({ message }) => readMessage(message)),
        ...approvalMessages(history, this.#verdicts),
      ];
      return;
    }
    await this.#readTranscript();
    if (
      history.messages.length === 0 ||
      (isAnswered(history.messages) && this.#messages.at(-1)?.role === "assistant")
    ) {
      throw refusal("conflict", "The request has nothing new for the model: no new message, and no call that waits.");
    }
  }

  /** The SDK does not run an approved call whose tool is gone, or whose input no longer fits the tool's schema. */
  async #closeUnrunApprovals(): Promise<void> {
    for (const { call, approved } of this.#verdicts) {
      if (!approved || this.#taken.has(call.key)) continue;
      await this.turn.start(call.key);
      await this.turn.abort(call.key, { reason: "invalid_arguments", never_ran: true });
    }
  }

  async #readTranscript(): Promise<void> {
    if (this.#ended) throw refusal("turn_ended", "The run has ended.");
    this.#reading = true;
    const messages = await this.#transcript.read(this.turn);
    this.#reading = false;
    if (this.#transcript.history.redactedTurns > this.turn.began.version) {
      throw refusal("turn_ended", "Text was redacted while this run held it, so the run stops. Run it again.");
    }
    // The next run gets the same objects, and a `prepareStep` often marks some for the provider's cache.
    this.#messages = this.#system.concat(this.#theirPrepareStep ? messages.map(copy) : messages);
  }

  get #theirPrepareStep(): PrepareStepFunction | undefined {
    return this.#given.prepareStep ?? this.#given.experimental_prepareStep;
  }

  readonly #prepareStep: PrepareStepFunction = async (options) => {
    if (this.#failure) throw this.#failure.error;
    if (options.stepNumber === 0) await this.#closeUnrunApprovals();
    if (options.stepNumber > 0 || this.#verdicts.length > 0) await this.#readTranscript();
    const messages = this.#messages;
    const prepared = await this.#theirPrepareStep?.({ ...options, messages });
    const model = resolveModel(prepared?.model ?? options.model);
    const mend = (error: unknown) => this.#mend(error, model, prepared?.system ?? this.#given.system);
    // A refusal of the caller's own list says nothing sure about the log's.
    const step = new Step(
      this.turn,
      model,
      this.answer.id,
      (prepared?.messages ?? messages) === messages ? mend : undefined,
    );
    this.#steps.push(step);
    return { ...prepared, model: step.model, messages: prepared?.messages ?? messages };
  };

  async #mend(error: unknown, model: Model, system: System): Promise<Prompt | undefined> {
    if (!(await repairRejection(this.turn, error))) return undefined;
    await this.#readTranscript();
    return convertToLanguageModelPrompt({
      prompt: { system, messages: this.#messages },
      supportedUrls: await model.supportedUrls,
      download: this.#given.experimental_download,
      abortSignal: anySignal(this.turn.signal, this.#given.abortSignal),
    });
  }

  readonly #onStepFinish = async (result: StepResult<ToolSet>) => {
    const step = this.#step;
    const added = result.response.messages.slice(this.#responseMessages);
    this.#responseMessages = result.response.messages.length;
    if (step && !this.#failure) {
      await this.#storing(async () => {
        await step.finish(
          result.finishReason,
          added.find((message) => message.role === "assistant"),
          result.text,
        );
        if (!this.#ended) await this.#transforms?.follow(added);
        if (result.finishReason === "error") return;
        // The SDK answers a call to an unknown tool, or one with invalid input, without running anything.
        for (const part of result.content) {
          if (part.type !== "tool-error" || part.providerExecuted || step.inputs.has(part.toolCallId)) continue;
          await storeOutput(this.turn, await this.#keyOf(part.toolCallId), errorOutput(part.error));
        }
      }).catch(() => undefined);
    }
    await this.#given.onStepFinish?.(result);
  };

  #wrap(tool: Tool): Tool {
    const { execute, needsApproval } = tool;
    const wrapped: Tool = {
      ...tool,
      onInputAvailable: async (options) => {
        this.#step?.inputs.set(options.toolCallId, options.input);
        if (!execute) this.#step?.clientCalls.add(options.toolCallId);
        await tool.onInputAvailable?.({ ...options, messages: this.#messages });
      },
      needsApproval: async (input, options) => {
        if (!this.#step) return true; // the SDK asks again about a call that the log holds as waiting
        const asked = { ...options, messages: this.#messages };
        const needed = typeof needsApproval === "function" ? await needsApproval(input, asked) : needsApproval;
        if (needed) this.#step.approvals.add(options.toolCallId);
        return needed ?? false;
      },
    };
    if (!execute) return wrapped;

    const outputs = (input: unknown, options: ToolExecutionOptions) => this.#execute(tool, input, options);
    // The SDK shows each value that a generator yields as a preliminary result, so a plain tool must stay plain.
    if (Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]")
      return { ...wrapped, execute: outputs };
    return {
      ...wrapped,
      async execute(input: unknown, options: ToolExecutionOptions) {
        let last: unknown;
        for await (last of outputs(input, options));
        return last;
      },
    };
  }

  /** Claims a call, runs its tool, and stores the result before the SDK hears that the tool has ended. */
  async *#execute(tool: Tool, input: unknown, given: ToolExecutionOptions): AsyncGenerator {
    const { toolCallId, abortSignal } = given;
    const key = await this.#storing(() => this.#keyOf(toolCallId));
    abortSignal?.throwIfAborted();
    const options = { ...given, messages: this.#messages };
    claims.set(options, await this.#storing(() => this.turn.start(key)));

    let output: unknown;
    try {
      const returned: unknown = tool.execute?.(input, options);
      for await (output of isAsyncIterable(returned) ? returned : [returned]) yield output;
    } catch (error) {
      // A tool that was stopped may have done its work. The end of the turn aborts its call as unknown.
      if (!abortSignal?.aborted) await this.#storing(() => this.#storeOutput(key, errorOutput(error)));
      throw error;
    }
    await this.#storing(async () => {
      const kept = tool.toModelOutput && { returned: output };
      await this.#storeOutput(key, await modelOutput(tool, toolCallId, input, output), kept);
    });
  }

  async #storeOutput(key: string, output: ToolOutput, kept?: Kept): Promise<void> {
    await storeOutput(this.turn, key, output, kept);
    if (this.#step) this.#transforms?.ran(key);
  }

  /** The key of the next call with this id. Some providers give several calls of a response the same one. */
  async #keyOf(id: string): Promise<string> {
    const calls = this.#step
      ? await this.#step.store()
      : this.#verdicts.map(({ call }) => ({ key: call.key, call_id: call.id }));
    const call = calls.find(({ key, call_id }) => call_id === id && !this.#taken.has(key));
    if (!call) throw refusal("conflict", `The log has no open call with the id ${id}.`);
    this.#taken.add(call.key);
    return call.key;
  }

  async #storing<T>(write: () => Promise<T>): Promise<T> {
    const writing = write();
    this.#writes.add(writing);
    try {
      return await writing;
    } catch (error) {
      // A call that someone else has closed has its output in the log, so the run can go on.
      if (!hasCode(error, "already_aborted", "already_answered")) this.#failure ??= { error };
      throw error;
    } finally {
      this.#writes.delete(writing);
    }
  }
}

/** A message that shares no part with the original. */
function copy(message: ModelMessage): ModelMessage {
  const { content } = message;
  return {
    ...message,
    content: typeof content === "string" ? content : content.map((part) => ({ ...part })),
  } as ModelMessage;
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === "object" && value !== null && Symbol.asyncIterator in value;
}

function resolveModel(model: LanguageModel): Model {
  if (typeof model === "string") return (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(model);
  if (model.specificationVersion === "v3") return model;
  throw refusal("invalid_request", "prepareStep gave a model of an older provider package. Use one for AI SDK 6.");
}
