/**
 * One `generateText` or `streamText` under a turn.
 *
 * The SDK swallows what its callbacks throw, and hands a tool's error to the model. So a failure to store something
 * is noted here, and thrown again before the next model request and at the end of the run.
 */

import type {
  GenericToolApprovalFunction,
  Instructions,
  ModelMessage,
  PrepareStepFunction,
  StepResult,
  Tool,
  ToolApprovalConfiguration,
  ToolExecutionOptions,
  ToolResultPart,
  ToolSet,
  UIMessage,
} from "ai";
import type { DownloadFunction } from "ai/internal";
import { hasCode, refusal } from "../errors.js";
import type { Schemas } from "../operations.js";
import type { Conversation, Store, TurnOptions } from "../store.js";
import { anySignal } from "../transport.js";
import type { Turn } from "../turn.js";
import { borrow, giveBack } from "./cache.js";
import { FORMAT, outputText, readMessage, type Kept, type Published, type ToolOutput } from "./codec.js";
import { approvalMessages, importEarlier, isAnswered, readInput, storeNew, type Input, type Verdict } from "./input.js";
import { errorOutput, modelOutput, storeOutput } from "./outputs.js";
import { repairRejection } from "./rejections.js";
import { internals } from "./sdk.js";
import { Step, type Model, type Prompt } from "./step.js";
import { StepMessages } from "./step-messages.js";
import type { Transcript } from "./transcript.js";
import { Transforms, type Redaction } from "./transforms.js";
import { currentAnswer } from "./ui.js";

export type RunOptions = Pick<TurnOptions, "lease_seconds" | "on_busy" | "wait_seconds">;

/** The SDK's settings that would put messages or calls past the log, each with what to do instead. */
const UNSUPPORTED = {
  experimental_steering: "Store the message with chat.append, and the run's next step gets it.",
  experimental_toolCallers: "Let the model call each tool directly.",
};
export type Unsupported = keyof typeof UNSUPPORTED;

type Execution = ToolExecutionOptions<unknown>;
type Context = Record<string, unknown>;
type OnStepEnd = (step: StepResult<ToolSet>) => unknown;

/** The SDK's settings that a run reads or wraps. */
export interface RunSettings extends Input, Partial<Record<Unsupported, unknown>> {
  tools?: ToolSet;
  toolApproval?: ToolApprovalConfiguration<ToolSet, Context>;
  experimental_download?: DownloadFunction;
  abortSignal?: AbortSignal;
  prepareStep?: PrepareStepFunction<ToolSet>;
  experimental_transform?: unknown;
  onStepEnd?: OnStepEnd;
  onStepFinish?: OnStepEnd;
}

const claims = new WeakMap<object, Schemas["StartedCall"]>();

/** The call that a tool is running, from the second argument of its `execute`. Pass on its `idempotency_key`. */
export function claimedCall(options: Execution): Schemas["StartedCall"] {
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
  answer: UIMessage = { id: "", role: "assistant", parts: [] };
  readonly #transcript: Transcript;
  readonly #transforms: Transforms | undefined;
  readonly #given: RunSettings;
  readonly #published: Published | undefined;
  /** System messages among the caller's are sent first, like `system`, and not stored. */
  readonly #system: ModelMessage[];
  #verdicts: Verdict[] = [];
  #messages: ModelMessage[] = [];
  readonly #stepMessages = new StepMessages();
  /** By call id, why `toolApproval` now denies a call that a person has approved. */
  readonly #overruled = new Map<string, string | undefined>();
  readonly #steps: Step[] = [];
  readonly #redactions: Redaction[] = [];
  readonly #taken = new Set<string>();
  readonly #writes = new Set<Promise<unknown>>();
  #reading = false; // a run that is stopped may end in the middle of a read
  #failure: { error: unknown } | undefined;
  #ended: Promise<unknown> | undefined;

  private constructor(
    readonly turn: Turn,
    transcript: Transcript,
    given: RunSettings,
    published: Published | undefined,
    system: ModelMessage[],
  ) {
    this.#transcript = transcript;
    this.#transforms = given.experimental_transform
      ? new Transforms(turn, transcript.history, this.#redactions)
      : undefined;
    this.#given = given;
    this.#published = published;
    this.#system = system;
  }

  /** Takes the lease, and stores what is new in the request. */
  static async begin(
    chat: Conversation,
    given: RunSettings,
    published: Published | undefined,
    options: RunOptions = {},
  ): Promise<Run> {
    for (const [name, instead] of Object.entries(UNSUPPORTED)) {
      if (given[name as Unsupported]) throw refusal("invalid_request", `turnlog/ai does not take ${name}. ${instead}`);
    }
    const tools = given.tools ?? {};
    const incoming = await readInput(given, tools);
    const transcript = borrow(chat);
    const { history } = transcript;
    await importEarlier(history, incoming, tools);
    const turn = await chat.beginTurn({ ...options, claims: true }, { signal: given.abortSignal });
    const system = incoming.map(({ message }) => message).filter(({ role }) => role === "system");
    const run = new Run(turn, transcript, given, published, system);
    running.set(chat.store, (running.get(chat.store) ?? new Map<string, Run>()).set(chat.id, run));
    try {
      run.#verdicts = await storeNew(turn, history, incoming, tools, given.ui?.trigger === "regenerate-message");
      await run.#start();
      run.answer = await currentAnswer(history, given.ui?.messages.at(-1));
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
      tools: tools && Object.fromEntries(Object.entries(tools).map(([name, tool]) => [name, this.#wrap(name, tool)])),
      abortSignal: anySignal(this.turn.signal, this.#given.abortSignal),
      prepareStep: this.#prepareStep,
      toolApproval: this.#toolApproval,
      onStepEnd: this.#onStepEnd,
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
        ...approvalMessages(this.turn, history, this.#verdicts),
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

  /** The SDK does not run an approved call whose tool is gone, whose input no longer fits, or that is now denied. */
  async #closeUnrunApprovals(): Promise<void> {
    for (const { call, approved } of this.#verdicts) {
      if (!approved || this.#taken.has(call.key)) continue;
      if (this.#overruled.has(call.id)) {
        await this.turn.abort(call.key, { reason: "denied", note: this.#overruled.get(call.id) });
        continue;
      }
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
    this.#messages = this.#system.concat(this.#given.prepareStep ? messages.map(copy) : messages);
  }

  readonly #prepareStep: PrepareStepFunction<ToolSet> = async (options) => {
    if (this.#failure) throw this.#failure.error;
    if (options.stepNumber === 0) await this.#closeUnrunApprovals();
    if (options.stepNumber > 0 || this.#verdicts.length > 0) await this.#readTranscript();
    const offered = this.#stepMessages.offer(this.#messages, this.#transcript.history.generation);
    const prepared = await this.#given.prepareStep?.({ ...options, ...offered });
    const messages = this.#stepMessages.choose(prepared?.messages ?? offered.messages);
    const model = (await internals()).resolveLanguageModel(prepared?.model ?? options.model);
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- the SDK still takes it
    const instructions = prepared?.instructions ?? prepared?.system ?? options.instructions;
    // A refusal of the caller's own list says nothing sure about the log's.
    const mend = messages === this.#messages ? (error: unknown) => this.#mend(error, model, instructions) : undefined;
    const step = new Step(this.turn, model, { id: this.answer.id, published: this.#published }, mend);
    this.#steps.push(step);
    return { ...prepared, model: step.model, messages };
  };

  async #mend(error: unknown, model: Model, instructions: Instructions | undefined): Promise<Prompt | undefined> {
    if (!(await repairRejection(this.turn, error))) return undefined;
    await this.#readTranscript();
    return (await internals()).convertToLanguageModelPrompt({
      prompt: { instructions, messages: this.#messages },
      supportedUrls: await model.supportedUrls,
      download: this.#given.experimental_download,
      abortSignal: anySignal(this.turn.signal, this.#given.abortSignal),
      provider: model.provider.split(".")[0],
    });
  }

  /** The SDK asks this of every valid call before any tool runs, and again before it runs a call that was approved. */
  readonly #toolApproval: GenericToolApprovalFunction<ToolSet, Context, Context> = async (options) => {
    const { toolApproval } = this.#given;
    const status = await (await internals()).resolveToolApproval({ ...options, toolApproval });
    const { toolCallId, toolName, providerExecuted } = options.toolCall;
    if (providerExecuted) return status;
    if (!this.#step && status.type === "denied") this.#overruled.set(toolCallId, status.reason);
    const forClient = status.type !== "denied" && !options.tools?.[toolName]?.execute;
    const waitsFor = status.type === "user-approval" ? "approval" : forClient ? "client" : undefined;
    this.#step?.parsed.push({ toolCallId, toolName, input: options.toolCall.input, waitsFor });
    return status;
  };

  readonly #onStepEnd = async (result: StepResult<ToolSet>) => {
    const step = this.#step;
    const { messages } = result.response;
    if (step && !this.#failure) {
      await this.#storing(async () => {
        await step.finish(
          result.finishReason,
          messages.find((message) => message.role === "assistant"),
          result.text,
        );
        if (!this.#ended) await this.#transforms?.follow(messages);
        if (result.finishReason === "error") return;
        for (const part of messages.flatMap(({ role, content }) => (role === "tool" ? content : []))) {
          if (part.type === "tool-result") await this.#storeTheSdksAnswer(part);
        }
      }).catch(() => undefined);
    }
    await (this.#given.onStepEnd ?? this.#given.onStepFinish)?.(result);
  };

  /** The SDK itself answers a call that `toolApproval` denies, one that is invalid, and one to its `toolSearch`. */
  async #storeTheSdksAnswer({ toolCallId, toolName, output }: ToolResultPart): Promise<void> {
    const key = await this.#takeCall(toolCallId, toolName);
    if (key === undefined) return; // its tool has run here
    if (output.type === "execution-denied") await this.turn.abort(key, { reason: "denied", note: output.reason });
    else await storeOutput(this.turn, key, output);
  }

  #wrap(name: string, tool: Tool): Tool {
    const { execute } = tool;
    if (!execute) return tool;

    const outputs = (input: unknown, options: Execution) => this.#execute(name, tool, input, options);
    // The SDK shows each value that a generator yields as a preliminary result, so a plain tool must stay plain.
    if (Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]")
      return { ...tool, execute: outputs };
    return {
      ...tool,
      async execute(input: unknown, options: Execution) {
        let last: unknown;
        for await (last of outputs(input, options));
        return last;
      },
    };
  }

  /** Claims a call, runs its tool, and stores the result before the SDK hears that the tool has ended. */
  async *#execute(name: string, tool: Tool, input: unknown, options: Execution): AsyncGenerator {
    const { toolCallId, abortSignal } = options;
    const key = await this.#storing(async () => {
      const found = await this.#takeCall(toolCallId, name);
      if (found === undefined) throw refusal("conflict", `The log has no open call with the id ${toolCallId}.`);
      return found;
    });
    if (abortSignal?.aborted) await this.#closeStopped(key, abortSignal.reason);
    abortSignal?.throwIfAborted();
    claims.set(options, await this.#storing(() => this.turn.start(key)));

    let output: unknown;
    try {
      const returned: unknown = tool.execute?.(input, options);
      for await (output of isAsyncIterable(returned) ? returned : [returned]) yield output;
    } catch (error) {
      if (abortSignal?.aborted) await this.#closeStopped(key, abortSignal.reason);
      else await this.#storing(async () => this.#storeOutput(key, await errorOutput(error)));
      throw error;
    }
    await this.#storing(async () => {
      const kept = tool.toModelOutput && { returned: output };
      await this.#storeOutput(key, await modelOutput(tool, toolCallId, input, output), kept);
    });
  }

  /**
   * A tool that was stopped may have done its work, so its call is aborted and gets no error as its output.
   * The end of the turn does that if the run was stopped. After a tool's own `timeout`, the run goes on.
   */
  async #closeStopped(key: string, reason: unknown): Promise<void> {
    if (this.#ended || this.turn.signal.aborted || this.#given.abortSignal?.aborted) return;
    const note = outputText(await errorOutput(reason));
    await this.#storing(() => this.turn.abort(key, { reason: "cancelled", note }));
  }

  async #storeOutput(key: string, output: ToolOutput, kept?: Kept): Promise<void> {
    await storeOutput(this.turn, key, output, kept);
    if (this.#step) this.#transforms?.ran(key);
  }

  /** The key of the next such call that nobody has taken. Some providers give several calls of a response one id. */
  async #takeCall(id: string, tool: string): Promise<string | undefined> {
    const calls = this.#step
      ? await this.#step.store()
      : this.#verdicts.map(({ call }) => ({ ...call, call_id: call.id }));
    const call = calls.find(({ key, call_id, name }) => call_id === id && name === tool && !this.#taken.has(key));
    if (call) this.#taken.add(call.key);
    return call?.key;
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
