/** The Vercel AI SDK's own tool loop, with a turnlog conversation as its history. */

import type * as ai from "ai";
import type { Conversation } from "../store.js";
import type { Input } from "./input.js";
import { Run, type RunOptions, type RunSettings, type Unsupported } from "./run.js";
import { sdk } from "./sdk.js";
import { publishedWith, StreamRelay, type PublishOptions } from "./stream.js";

export type { UIRequest } from "./input.js";
export { claimedCall, redact, type RunOptions } from "./run.js";
export { resumeUIMessageStream } from "./resume.js";
export { loadUIMessages } from "./ui.js";

export interface StreamOptions extends RunOptions {
  /** What a page that resumes is sent, in the options of `toUIMessageStream`. With `false`, nothing is published. */
  publish?: PublishOptions | false;
}

type Context = Record<string, unknown>;
type Output = ai.Output.Output;
type Text = ai.Output.Output<string, string>;
type Unused = "prompt" | "messages" | "experimental_toolApprovalSecret" | Unsupported;
type Settings<Sdk> = Omit<Sdk, Unused> & Input;
type GenerateSettings<Tools extends ai.ToolSet, Runtime extends Context, Out extends Output> = Parameters<
  typeof ai.generateText<Tools, Runtime, Out>
>[0];
type StreamSettings<Tools extends ai.ToolSet, Runtime extends Context, Out extends Output> = Parameters<
  typeof ai.streamText<Tools, Runtime, Out>
>[0];

/** The SDK's `generateText`, under a turn. Calls are stored before they run, and each result as soon as it exists. */
export async function generateText<
  Tools extends ai.ToolSet,
  Runtime extends Context = Context,
  Out extends Output = Text,
>(
  chat: Conversation,
  settings: Settings<GenerateSettings<Tools, Runtime, Out>> & { tools?: Tools },
  options?: RunOptions,
): Promise<ai.GenerateTextResult<Tools, Runtime, Out>> {
  const run = await Run.begin(chat, settings as RunSettings, publishedWith({}), options);
  let result;
  try {
    result = await sdk.generateText(run.settings as unknown as GenerateSettings<Tools, Runtime, Out>);
  } catch (error) {
    await run.abandon();
    throw error;
  }
  await run.end();
  return result;
}

/**
 * The same for `streamText`. It resolves once the lease is taken and the request is stored. The run then goes on to
 * its end even if nobody reads the stream; `abortSignal` or `chat.cancel()` stops it. The answer is published as
 * the turn's stream, for `resumeUIMessageStream`.
 *
 * The result also has `generateMessageId`, to pass to `toUIMessageStream`. The page, the log and the published stream
 * must know the answer by one id, or a page that resumes shows it twice.
 */
export async function streamText<
  Tools extends ai.ToolSet,
  Runtime extends Context = Context,
  Out extends Output = Text,
>(
  chat: Conversation,
  settings: Settings<StreamSettings<Tools, Runtime, Out>> & { tools?: Tools },
  { publish = {}, ...options }: StreamOptions = {},
): Promise<ai.StreamTextResult<Tools, Runtime, Out> & { generateMessageId: () => string }> {
  const given = settings as RunSettings;
  const run = await Run.begin(chat, given, publish ? publishedWith(publish) : undefined, options);
  const relay = publish ? new StreamRelay(run, publish) : undefined;
  try {
    const result = sdk.streamText({
      ...run.settings,
      experimental_transform: [given.experimental_transform ?? [], endingTurn(run, relay)].flat(),
    } as unknown as StreamSettings<Tools, Runtime, Out>);
    const last = given.ui?.messages.at(-1);
    const generateMessageId = () => (last?.role === "assistant" ? last.id : run.answer.id);
    /* eslint-disable @typescript-eslint/no-deprecated -- the result's own methods still work, and go through this one */
    const toUI = result.toUIMessageStream.bind(result);
    const toUIMessageStream: typeof toUI = (theirs) =>
      toUI({ ...theirs, generateMessageId: theirs?.generateMessageId ?? generateMessageId });
    const published = relay?.pump(toUI({ ...relay.options, generateMessageId: () => run.answer.id }));
    /* eslint-enable @typescript-eslint/no-deprecated */
    void Promise.all([result.consumeStream(), published]).then(() => run.abandon());
    return Object.assign(result, { toUIMessageStream, generateMessageId });
  } catch (error) {
    await run.abandon();
    throw error;
  }
}

/** Ends the turn before the stream ends, so that a reader's next request finds the conversation free. */
function endingTurn(run: Run, relay: StreamRelay | undefined): ai.StreamTextTransform<ai.ToolSet> {
  // The SDK flushes its transforms and makes them anew whenever it retries a model's stream.
  let attempts = 0;
  return () => {
    if (attempts++ > 0) relay?.noteRetry();
    run.streamed = "";
    let failed = false;
    return new TransformStream({
      async transform(part, controller) {
        if (part.type === "text-delta") run.streamed += part.text;
        if (part.type === "finish-step") run.streamed = "";
        if (part.type === "start-step") failed = false;
        if (part.type === "error" || part.type === "abort") failed = true;
        relay?.note(part);
        if (part.type === "finish") {
          await relay?.finish(part);
          await run.end().catch((error: unknown) => {
            controller.enqueue({ type: "error", error });
          });
        }
        controller.enqueue(part);
      },
      async flush() {
        if (!failed) return;
        await relay?.finish();
        await run.abandon();
      },
    });
  };
}
