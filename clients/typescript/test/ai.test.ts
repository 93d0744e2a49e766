/* eslint-disable @typescript-eslint/no-deprecated -- the settings that the SDK has deprecated must work too */

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test, type TestContext } from "node:test";
import * as ai from "ai";
import { connect, type Conversation } from "turnlog";
import { claimedCall, generateText, loadUIMessages, redact, streamText, type StreamOptions } from "turnlog/ai";
import { convertArrayToReadableStream, MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { History } from "../src/ai/history.js";
import { anthropicModel, chatModel, MockModel } from "./support/model.js";
import bySdk6 from "./support/stored-by-sdk-6.json" with { type: "json" };
import { collect, TurnlogServer, waitUntil } from "./support/servers.js";

const server = await new TurnlogServer().start();
after(() => server.close());
const store = connect(server.url);

type Settings = Partial<Parameters<typeof generateText<ai.ToolSet>>[1]>;
const inputSchema = z.object({});
const giving = (execute: (input: unknown, options: ai.ToolExecutionOptions<unknown>) => unknown) =>
  ai.tool({ inputSchema, execute });
const user = (content: string) => ({ role: "user", content }) as const;
const experimental_download = (files: unknown[]) => Promise.resolve(files.map(() => null));

async function setUp(t: TestContext, streamed: boolean) {
  const mock = await new MockModel().start();
  t.after(() => {
    mock.close();
  });
  const chat = store.conversation(t.name);
  /** Runs a request to its end, and throws its first error however the loop reports it. */
  async function send(settings: Settings, to: Conversation = chat) {
    const all = { model: chatModel(mock.url), stopWhen: ai.isStepCount(5), maxRetries: 0, ...settings };
    if (!streamed) return (await generateText(to, all)).responseMessages;
    const result = await streamText(to, { ...(all as Pick<typeof all, "model">), onError: () => undefined });
    for await (const part of result.stream) {
      if (part.type === "abort") throw new Error(part.reason);
      if (part.type !== "error") continue;
      await result.consumeStream();
      throw part.error;
    }
    return result.responseMessages;
  }
  const calls = async () => (await store.request("list_calls", { conversation_id: chat.id })).calls;
  return { mock, chat, send, calls };
}

/** Declares a test for each of the SDK's loops. */
function both(name: string, body: (kit: Awaited<ReturnType<typeof setUp>>) => Promise<void>): void {
  test(`generateText: ${name}`, async (t) => body(await setUp(t, false)));
  test(`streamText: ${name}`, async (t) => body(await setUp(t, true)));
}

both(
  "calls are claimed before they run, and a result is stored while its sibling runs",
  async ({ chat, send, calls }) => {
    const seen: unknown[] = [];
    const tools = {
      fast: giving(
        async (_, options) =>
          void seen.push((await chat.request("read_call", { call: claimedCall(options).key })).state),
      ),
      slow: giving(() => waitUntil(async () => (await calls()).some(({ state }) => state === "answered"))),
    };
    await send({ prompt: "call slow fast", tools });
    assert.deepEqual(seen, ["running"]);
    assert.deepEqual(
      (await calls()).map(({ state }) => state),
      ["answered", "answered"],
    );
    assert.equal((await chat.request("read_conversation")).turn_id, null);
    const [usage] = (await store.request("read_usage", { conversation_id: chat.id })).rows;
    assert.deepEqual([usage?.requests, usage?.usage.input_tokens, usage?.usage.output_tokens], [2, 22, 6]);
  },
);

both("a run reads the steps once before its input, and once for each request", async ({ chat, send }) => {
  const reads: string[] = [];
  const counted = connect(server.url, {
    fetch: (url, init) => {
      if (init?.method === "GET") reads.push((url as URL).pathname.split("/").at(-1) ?? "");
      return fetch(url, init);
    },
  }).conversation(chat.id);
  await send({ prompt: "Hello." }, counted);
  reads.length = 0;
  await send({ prompt: "call f f", tools: { f: giving(() => "done") } }, counted);
  assert.deepEqual(reads, ["steps", "transcript", "steps", "transcript", "steps"]);
});

both("the provider gets just what it gets without turnlog, signatures and all", async ({ mock, send }) => {
  const picture = new Uint8Array([0x89, 0x50, 0x4e, 0x47, 13, 10, 26, 10]);
  const tools = {
    text: giving(() => "42"),
    json: giving(() => ({ a: [1, null] })),
    nothing: giving(() => undefined),
    fails: giving(() => Promise.reject(new Error("No such order."))),
    typed: ai.tool({ inputSchema: z.object({ n: z.number().default(3) }), execute: ({ n }) => n }),
    yields: ai.tool({
      inputSchema,
      async *execute() {
        yield await Promise.resolve("working");
        yield "done";
      },
    }),
    shows: ai.tool({
      inputSchema,
      execute: () => "iVBORw0KGgo=",
      toModelOutput: ({ output }) => ({
        type: "content",
        value: [
          { type: "file", data: { type: "data", data: Buffer.from(output, "base64") }, mediaType: "image/png" },
          { type: "file", data: { type: "url", url: new URL(`${mock.url}/a.png`) }, mediaType: "image/png" },
        ],
      }),
    }),
  };
  const cached = { anthropic: { cacheControl: { type: "ephemeral" } } };
  const inputs: ai.ModelMessage[] = [
    {
      role: "user",
      content: [
        { type: "file", mediaType: "image", data: picture },
        { type: "file", mediaType: "image/png", data: { type: "data", data: picture } },
        { type: "file", mediaType: "text/plain", data: { type: "text", text: "A note." } },
        { type: "file", mediaType: "application/pdf", data: { anthropic: "file_1" } },
        { type: "text", text: "Look.", providerOptions: cached },
      ],
    },
    user(`call ${Object.keys(tools).join(" ")}`),
    user("Thanks."),
    user("Thanks."),
  ];
  const settings = { model: anthropicModel(mock.url), tools, stopWhen: ai.isStepCount(5), experimental_download };
  const messages: ai.ModelMessage[] = [];
  for (const input of inputs) {
    messages.push(input);
    messages.push(...(await ai.generateText({ ...settings, messages })).responseMessages);
  }
  const without = mock.requests.splice(0);
  for (const input of inputs) await send({ ...settings, messages: [input] });
  assert.deepEqual(mock.requests, without);
  assert.match(JSON.stringify(mock.history), /signature 1.*signature 2.*signature 3.*signature 4/);
});

both("an unknown tool and invalid input are answered with the SDK's error", async ({ mock, send }) => {
  const tools = {
    strict: ai.tool({ inputSchema: z.object({ n: z.number() }), execute: () => "ran" }),
    ok: giving(() => "ran"),
  };
  await send({ prompt: "call strict missing ok", tools });
  assert.match(mock.outputs("strict").join(), /Invalid input/);
  assert.match(mock.outputs("missing").join(), /unavailable tool/);
  mock.arguments = '{"n": ';
  await send({ prompt: "call strict", tools });
  mock.assertEachRequestIsAPrefixOfTheNext();
  assert.equal(mock.requests.length, 4);
});

both("calls that share an id each get their own result", async ({ mock, send }) => {
  mock.fixedId = "call_0";
  const tools = { a: giving(() => ({ from: "a" })), b: giving(() => ({ from: "b" })) };
  await send({ prompt: "call a b", tools });
  await send({ prompt: "call b", tools });
  const outputs = mock.history.filter(({ role }) => role === "tool").map(({ content }) => content);
  assert.deepEqual(outputs, ['{"from":"a"}', '{"from":"b"}', '{"from":"b"}']);
  mock.assertEachRequestIsAPrefixOfTheNext();
});

both("a call waits for its approval or its client while a sibling runs", async ({ mock, send, calls }) => {
  const tools = {
    now: giving(() => "ran"),
    asks: ai.tool({
      inputSchema: z.object({ n: z.number().default(3) }),
      needsApproval: () => true,
      execute: ({ n }) => n,
    }),
    client: ai.tool({ inputSchema, outputSchema: z.string() }),
  };
  const said = await send({ prompt: "call now asks client", tools });
  assert.deepEqual(
    (await calls()).map(({ state }) => state),
    ["answered", "waiting", "waiting"],
  );
  const [, asks, client] = await calls();
  const content: ai.ToolContent = [
    { type: "tool-approval-response", approvalId: asks?.key ?? "", approved: true },
    {
      type: "tool-result",
      toolCallId: client?.call_id ?? "",
      toolName: "client",
      output: { type: "text", value: "clicked" },
    },
  ];
  await send({ messages: [...said, { role: "tool", content }], tools });
  assert.deepEqual(
    ["now", "asks", "client"].flatMap((name) => mock.outputs(name)),
    ["ran", "3", "clicked"],
  );
});

both("an approved call whose tool is gone is closed as not run", async ({ mock, send, calls }) => {
  await send({ prompt: "call old", tools: { old: { ...giving(() => "ran"), needsApproval: true } } });
  const approvalId = (await calls())[0]?.key ?? "";
  await send({
    messages: [{ role: "tool", content: [{ type: "tool-approval-response", approvalId, approved: true }] }],
  });
  assert.match(mock.outputs("old").join(), /was not run/);
});

both("an older history is taken in once, and its hanging call is unknown", async ({ mock, chat, send }) => {
  await chat.update({ owner: "ada" });
  const call = (name: string) => ({ type: "tool-call", toolCallId: name, toolName: name, input: {} }) as const;
  const messages: ai.ModelMessage[] = [
    { role: "system", content: "Be brief." },
    user("Pay."),
    { role: "assistant", content: [call("charge"), call("hang")] },
    {
      role: "tool",
      content: [{ type: "tool-result", toolCallId: "charge", toolName: "charge", output: { type: "json", value: 42 } }],
    },
    user("Hello?"),
  ];
  messages.push(...(await send({ messages })), user("Thanks."));
  await send({ messages });
  assert.deepEqual(
    mock.history.map(({ role }) => role).join(" "),
    "system user assistant tool tool user assistant user",
  );
  assert.deepEqual(mock.outputs("charge"), ["42"]);
  assert.match(mock.outputs("hang").join(), /outcome is unknown/);
  mock.assertEachRequestIsAPrefixOfTheNext();
});

both("a stopped run leaves its running call unknown, and frees the conversation", async ({ mock, chat, send }) => {
  const stop = new AbortController();
  const hang = giving(async (_, { abortSignal }) => {
    await Promise.all([
      once(abortSignal as AbortSignal, "abort"),
      Promise.resolve().then(() => {
        stop.abort();
      }),
    ]);
    abortSignal?.throwIfAborted();
  });
  await assert.rejects(send({ prompt: "call hang", tools: { hang }, abortSignal: stop.signal }), /abort/i);
  await waitUntil(async () => (await chat.request("read_conversation")).turn_id === null);
  await send({ prompt: "Well?" });
  assert.match(mock.outputs("hang").join(), /cancelled.*outcome is unknown/);
});

both("a cancel stops a running tool, and keeps the result of a finished one", async ({ mock, chat, send, calls }) => {
  const hang = giving(async (_, { abortSignal }) => {
    await waitUntil(async () => (await calls()).some(({ state }) => state === "answered"));
    await Promise.all([once(abortSignal as AbortSignal, "abort"), chat.cancel()]);
    abortSignal?.throwIfAborted();
  });
  await assert.rejects(send({ prompt: "call charge hang", tools: { charge: giving(() => "42"), hang } }), /cancelled/);
  await waitUntil(async () => (await chat.request("read_conversation")).turn_id === null);
  await send({ prompt: "Well?" });
  assert.deepEqual(mock.outputs("charge"), ["42"]);
  assert.match(mock.outputs("hang").join(), /outcome is unknown/);
  assert.equal((await calls())[1]?.reason, "stopped");
});

both("a part that the provider refuses is set aside, three times a step at most", async ({ mock, send }) => {
  const showing = (...names: string[]): ai.ModelMessage[] =>
    names.map((name) => ({
      role: "user",
      content: [
        { type: "text", text: name },
        { type: "file", mediaType: "image", data: new URL(`${mock.url}/${name}.png`) },
      ],
    }));
  const settings = {
    instructions: "Be brief.",
    experimental_download,
  };
  mock.refuses = (messages) => {
    const place = messages.findIndex((message) => /bad\d\.png/.test(JSON.stringify(message)));
    return place < 0 ? undefined : `messages[${place}].content[1].image_url.url: bad`;
  };
  await send({ ...settings, messages: showing("bad0", "good") });
  assert.equal(mock.requests.length, 2);
  assert.match(JSON.stringify(mock.history), /Be brief.*The provider refused it.*good\.png/);

  mock.requests.length = 0;
  await assert.rejects(send({ ...settings, messages: showing("bad1", "bad2", "bad3", "bad4") }), /: bad/);
  assert.equal(mock.requests.splice(0).length, 4);
  mock.refuses = () => "The temperature is too high.";
  await assert.rejects(send({ ...settings, prompt: "Well?" }), /temperature/);
  assert.equal(mock.requests.length, 1);
});

const textsOf = async (chat: Conversation) =>
  (await loadUIMessages(chat)).map(({ parts }) => parts.map((part) => ("text" in part ? part.text : "")).join(""));

test("a cancelled stream keeps its text, and regenerating drops it but runs no tool twice", async (t) => {
  const { mock, chat, send } = await setUp(t, true);
  let runs = 0;
  const tools = { charge: giving(() => ((mock.stalls = true), ++runs)) };
  const messages: ai.UIMessage[] = [{ id: "m1", role: "user", parts: [{ type: "text", text: "call charge" }] }];
  const settings = { model: chatModel(mock.url), stopWhen: ai.isStepCount(5), tools };
  const result = await streamText(chat, { ...settings, ui: { messages } });
  for await (const part of result.stream) if (part.type === "text-delta") await chat.cancel();
  assert.equal((await chat.request("read_conversation")).turn_id, null);
  assert.match(JSON.stringify((await chat.messages()).messages.find(({ partial }) => partial)), /Done\./);
  assert.deepEqual(await textsOf(chat), ["call charge", "Done."]);
  await send({ ui: { messages, trigger: "regenerate-message" }, tools });
  assert.deepEqual([runs, mock.history.map(({ role }) => role)], [1, ["user", "assistant", "tool"]]);
});

test("the history follows a restored branch, a withheld message and a redaction", async () => {
  const chat = store.conversation("edits");
  const say = (...texts: string[]) => chat.append({ format: "openai-chat", messages: texts.map(user) });
  await say("one", "two", "three");
  await chat.request("rewind", { to_version: 1 });
  await say("other");
  assert.deepEqual(await textsOf(chat), ["one", "other"]);
  await chat.request("rewind", { to_version: 3 });
  assert.deepEqual(await textsOf(chat), ["one", "two", "three"]);
  const replacements = [
    { version: 1, message: user("a secret") },
    { version: 2, message: null },
  ];
  await chat.request("withhold", { replacements });
  assert.deepEqual(await textsOf(chat), ["a secret", "three"]);
  const history = await new History(chat).catchUp();
  await chat.request("redact", { texts: ["secret"], replacement: "blank" });
  assert.deepEqual(
    (await history.catchUp()).messages.map(({ message }) => message.content),
    ["a blank", "three"],
  );
});

for (const [what, fails] of [
  ["claim", (url: string) => url.endsWith("/start")],
  ["response", (url: string) => url.endsWith("/requests")],
] as const) {
  both(`no tool runs if its ${what} cannot be stored`, async ({ mock, chat, send }) => {
    const broken = connect(server.url, {
      retryForSeconds: 0,
      fetch: (url, init) => (fails((url as URL).href) ? Promise.reject(new Error("away")) : fetch(url, init)),
    }).conversation(chat.id);
    let runs = 0;
    await assert.rejects(send({ prompt: "call f", tools: { f: giving(() => ++runs) } }, broken), {
      code: "unavailable",
    });
    assert.deepEqual([runs, mock.requests.length], [0, 1]);
    if (what === "response") await assert.rejects(send({ prompt: "Hello." }, broken), { code: "unavailable" });
  });
}

both("trying again after a failure does not run a finished tool twice", async ({ mock, send }) => {
  let runs = 0;
  const tools = { charge: giving(() => ((mock.down = true), ++runs)) };
  const messages: ai.UIMessage[] = [{ id: "m1", role: "user", parts: [{ type: "text", text: "call charge" }] }];
  await assert.rejects(send({ ui: { messages }, tools }), /down/);
  mock.down = false;
  await send({ ui: { messages, trigger: "regenerate-message" }, tools });
  assert.deepEqual([runs, mock.outputs("charge")], [1, ["1"]]);
});

both("others' messages and edits reach the model, and the caller's hooks still run", async ({ mock, chat, send }) => {
  await chat.append({ format: "anthropic", messages: [user("Earlier."), { role: "assistant", content: "Yes." }] });
  const hooks: unknown[] = [];
  const long = giving(
    async () => (await chat.append({ format: "openai-chat", messages: [user("Meanwhile.")] }), { a: "x".repeat(500) }),
  );
  await send({
    prompt: "call long",
    tools: { long },
    prepareStep: ({ messages }) => (hooks.push(messages.length), { model: chatModel(mock.url) }),
    onStepFinish: ({ finishReason }) => void hooks.push(finishReason),
  });
  assert.deepEqual(hooks, [3, "tool-calls", 6, "stop"]);
  assert.deepEqual([mock.heard("Earlier."), mock.heard("Meanwhile.")], [1, 1]);
  await chat.request("shorten", { max_characters: 20, keep_last_turns: 0 });
  await send({ prompt: "Next." });
  assert.match(mock.outputs("long").join(), /^\{"a":"x{1,20}\s.*shortened/s);
  await chat.request("compact", { summary: "All went well." });
  await send({ prompt: "Last." });
  assert.deepEqual([mock.heard("All went well."), mock.heard("Earlier.")], [1, 0]);
  assert.deepEqual((await textsOf(chat)).slice(0, 3), ["Earlier.", "Yes.", "call long"]);
});

test("a stream that breaks off is no answer, and one that nobody reads still ends", async (t) => {
  const { mock, chat, send } = await setUp(t, true);
  mock.breaksOff = true;
  await assert.rejects(send({ prompt: "Hello." }));
  await streamText(chat, { model: chatModel(mock.url), prompt: "Hello." });
  await waitUntil(async () => (await chat.request("read_conversation")).turn_id === null);
  assert.deepEqual(mock.history, [user("Hello.")]);
  assert.deepEqual(
    (await loadUIMessages(chat)).map(({ role }) => role),
    ["user", "assistant"],
  );
});

test("a stream keeps its types, its preliminary results and its transforms", async (t) => {
  const { mock, chat } = await setUp(t, true);
  const count = ai.tool({
    inputSchema,
    async *execute() {
      yield await Promise.resolve(1);
      yield 2;
    },
  });
  type Part = ai.TextStreamPart<{ count: typeof count }>;
  const result = await streamText(chat, {
    model: chatModel(mock.url),
    prompt: "call count",
    tools: { count },
    stopWhen: ai.isStepCount(2),
    experimental_transform: () =>
      new TransformStream<Part, Part>({
        transform(part, controller) {
          controller.enqueue(part.type === "text-delta" ? { ...part, text: "[withheld]" } : part);
        },
      }),
  });
  const parts = await collect(result.stream);
  const outputs: number[] = parts.flatMap((part) => (part.type === "tool-result" && !part.dynamic ? part.output : []));
  assert.deepEqual(outputs, [1, 2, 2]);
  assert.doesNotMatch(JSON.stringify(await collect(chat.events())), /Done/);
  assert.match(JSON.stringify(await collect(chat.stream())), /^(?!.*Done).*withheld/);
});

test("what a transform withholds of a step with tools reaches no model, and leaves the log", async (t) => {
  const { mock, chat, send } = await setUp(t, true);
  mock.preamble = "A secret.";
  const tools = { card: giving(() => ({ card: "secret" })), other: giving(() => "plain") };
  const hiding = () =>
    new TransformStream<ai.TextStreamPart<ai.ToolSet>, ai.TextStreamPart<ai.ToolSet>>({
      transform(part, controller) {
        if (part.type === "text-delta") part = { ...part, text: part.text.replace("secret", "blank") };
        if (part.type === "tool-result" && part.toolName === "card") part = { ...part, output: { card: "blank" } };
        controller.enqueue(part);
      },
    });
  await send({ prompt: "call card other", tools, experimental_transform: hiding } as Settings);
  await send({ prompt: "Thanks." });
  assert.deepEqual(
    mock.history.map(({ content }) => content),
    ["call card other", "A blank.", '{"card":"blank"}', "plain", "Done.", "Thanks."],
  );
  mock.assertEachRequestIsAPrefixOfTheNext();
  assert.doesNotMatch(JSON.stringify([mock.requests, await collect(chat.events())]), /secret/);

  const { epoch } = await chat.request("read_conversation");
  const experimental_transform = ai.smoothStream({ delayInMs: null });
  await send({ prompt: "call card other", tools, experimental_transform } as Settings);
  assert.equal((await chat.request("read_conversation")).epoch, epoch);
});

test("text that is streamed after its response was stored is not kept a second time", async (t) => {
  const { mock, chat } = await setUp(t, true);
  mock.preamble = "One moment.";
  let running = false;
  const hang = giving((_, { abortSignal }) => ((running = true), once(abortSignal as AbortSignal, "abort")));
  const result = await streamText(chat, {
    model: chatModel(mock.url),
    prompt: "call hang",
    tools: { hang },
    experimental_transform() {
      let delayed: Promise<unknown> = waitUntil(() => running);
      return new TransformStream<ai.TextStreamPart<{ hang: typeof hang }>>({
        transform(part, controller) {
          delayed = delayed.then(() => {
            controller.enqueue(part);
          });
        },
        flush: () => delayed.then(() => undefined),
      });
    },
  });
  for await (const { data } of chat.stream()) if (JSON.stringify(data).includes("One moment.")) break;
  await chat.turn({ on_busy: "interrupt" }, () => undefined);
  await result.consumeStream();
  assert.deepEqual(await textsOf(chat), ["call hang", "One moment."]);
});

test("the caller says what is published", async (t) => {
  const { mock, chat } = await setUp(t, true);
  const published = async (options?: StreamOptions) => {
    await (await streamText(chat, { model: anthropicModel(mock.url), prompt: "Hello." }, options)).consumeStream();
    return JSON.stringify(await collect(chat.stream()));
  };
  assert.match(await published(), /"start".*Let me.*Done.*"finish"/);
  const messageMetadata = ({ part }: { part: { type: string } }) => (part.type === "finish" ? { last: 1 } : undefined);
  assert.match(await published({ publish: { sendReasoning: false, messageMetadata } }), /^(?!.*Let me).*Done.*"last"/);
  assert.equal(await published({ publish: false }), "[]");
});

test("a later run reads only what is new, and sends what a first run would", async (t) => {
  const { mock, chat, send } = await setUp(t, false);
  let read = "";
  const warm = connect(server.url, {
    async fetch(url, init) {
      const response = await fetch(url, init);
      read += await response.clone().text();
      return response;
    },
  }).conversation(chat.id);
  const say = (text: string) => chat.append({ format: "openai-chat", messages: [user(text)] });
  const tools = { f: giving(async () => (await say("Meanwhile."), { a: "x".repeat(100) })) };
  const settings = { model: anthropicModel(mock.url), tools };
  const marking: ai.PrepareStepFunction<ai.ToolSet> = ({ messages }) => {
    Object.assign(messages[0] ?? {}, { providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } } });
    return undefined;
  };
  for (const prompt of ["The first, a secret.", "call f", "Third."]) await send({ ...settings, prompt }, warm);
  read = "";
  await send({ ...settings, prompt: "call f", prepareStep: marking }, warm);
  assert.doesNotMatch(read, /The first/);

  const changes = [
    () => say("Another writer's."),
    () => chat.request("shorten", { max_characters: 20, keep_last_turns: 0 }),
    () => chat.request("redact", { texts: ["secret"] }),
    () => chat.request("withhold", { replacements: [{ version: 2, message: user("Withheld.") }] }),
    () => chat.request("rewind", { to_version: 2 }),
    () => chat.request("compact", { summary: "All went well.", keep_last_turns: 0 }),
    async () => (await chat.request("erase"), say("Anew.")),
  ];
  for (const [number, change] of changes.entries()) {
    await change();
    const twin = store.conversation(`twin-${number}`);
    await chat.request("fork", { target: twin.id });
    for (const each of [twin, warm]) await send({ ...settings, prompt: "Next." }, each);
    assert.deepEqual(mock.history, mock.requests.at(-2));
  }
});

const CARD = "4111111111111111";
const stored = async (chat: Conversation) => JSON.stringify(await collect(chat.events()));

both("a tool redacts, and its run goes on without the text", async ({ mock, chat, send }) => {
  await send({ prompt: `My card is ${CARD}.` });
  await send({ prompt: "call f", tools: { f: giving(async () => (await redact(chat, { texts: [CARD] })).events) } });
  assert.equal(mock.requests.length, 3);
  assert.doesNotMatch(JSON.stringify(mock.history) + (await stored(chat)), new RegExp(CARD));
});

both("a redaction from outside stops a run before its next request", async ({ mock, chat, send }) => {
  const tools = { f: giving(async () => (await chat.redact({ texts: [CARD] })).events) };
  await send({ prompt: `My card is ${CARD}.` });
  await assert.rejects(send({ prompt: "call f", tools }), /redacted|ended/);
  assert.equal(mock.requests.length, 2);
  assert.doesNotMatch(await stored(chat), new RegExp(CARD));
});

for (const removal of ["redact", "erase"]) {
  both(`a message that is sent again does not undo ${removal}`, async ({ mock, chat, send }) => {
    const text = `My card is ${CARD}.`;
    const messages: ai.UIMessage[] = [{ id: "1", role: "user", parts: [{ type: "text", text }] }];
    mock.down = true;
    await assert.rejects(send({ ui: { messages } }));
    mock.down = false;
    await (removal === "redact" ? chat.redact({ texts: [CARD] }) : chat.request("erase"));
    for (const again of [
      { messages: [user(text), user("Well?")] },
      { ui: { messages, trigger: "regenerate-message" } },
    ]) {
      await (removal === "redact" ? send(again) : assert.rejects(send(again), { code: "unknown_conversation" }));
    }
    await send({ prompt: "Hello." });
    assert.doesNotMatch(JSON.stringify(mock.requests.slice(1)) + (await stored(chat)), new RegExp(CARD));
  });
}

test("the history tells an erased conversation from one that is imported with its id and date", async () => {
  const chat = store.conversation("imported twice");
  const history = new History(chat);
  for (const text of ["The first.", "The second."]) {
    const messages = [user(text), { role: "assistant", content: "Done." }];
    await chat.request("import_history", { format: "openai-chat", messages, created_at: "2024-01-31" });
    assert.equal((await history.catchUp()).messages[0]?.message.content, text);
    await chat.request("erase");
  }
});

test("the notice of an earlier action reaches the model, and not the page", async (t) => {
  const { mock, chat, send, calls } = await setUp(t, false);
  await send({ prompt: "Hello." });
  const { version } = await chat.request("read_conversation");
  await send({ prompt: "call f", tools: { f: giving(() => "paid") } });
  await chat.request("report_attempt", { call: (await calls())[0]?.key ?? "", effect: "money.sent" });
  const { left_behind } = await chat.request("rewind", { to_version: version });
  await send({ prompt: "Again." });
  assert.equal(left_behind?.length, 1);
  assert.match(JSON.stringify(mock.history), /Earlier action.*paid/);
  assert.doesNotMatch(JSON.stringify(await loadUIMessages(chat)), /Earlier action/);
});

const verdict = (approvalId = "", approved = true): ai.ModelMessage[] => [
  { role: "tool", content: [{ type: "tool-approval-response", approvalId, approved }] },
];

// The file holds what ai 6.0.347 stored through turnlog/ai, and its last request to the provider.
both("a conversation that SDK 6 stored goes on, from the approval that it left waiting", async (kit) => {
  const { mock, chat, send, calls } = kit;
  await chat.append({ format: "openai-chat", messages: bySdk6.stored, waiting: ["call_4_0"] });
  const shown = await loadUIMessages(chat);
  assert.deepEqual(
    shown[0]?.parts.map(({ type }) => type),
    ["file", "file", "text"],
  );
  assert.deepEqual([shown[4]?.id, shown[4]?.metadata], ["u3", { from: "phone" }]);
  const tools = { refund: giving(() => "refunded") };
  await send({ model: anthropicModel(mock.url), tools, messages: verdict((await calls()).at(-1)?.key) });
  assert.deepEqual(mock.history.slice(0, -2), bySdk6.sent);
  assert.match(JSON.stringify(mock.history.slice(-2)), /signature 4.*refunded/);
});

both("toolApproval lets a call run, denies it or makes it wait, and is asked again", async ({ mock, send, calls }) => {
  const ran: string[] = [];
  const names = ["yes", "no", "asks", "later"];
  const tools = Object.fromEntries(names.map((name) => [name, giving(() => (ran.push(name), "ran"))]));
  const no = { type: "denied", reason: "Not on Sundays." } as const;
  const toolApproval = { yes: "approved", no, asks: () => "user-approval" as const, later: "user-approval" } as const;
  await send({ prompt: `call ${names.join(" ")}`, tools, toolApproval });
  assert.deepEqual(
    (await calls()).map(({ state }) => state),
    ["answered", "aborted", "waiting", "waiting"],
  );
  const messages = (await calls()).slice(2).flatMap(({ key }) => verdict(key));
  await send({ messages, tools, toolApproval: ({ toolCall }) => (toolCall.toolName === "later" ? no : undefined) });
  assert.deepEqual(ran, ["yes", "asks"]);
  for (const name of ["no", "later"]) assert.match(mock.outputs(name).join(), /denied.*not run.*Sundays/);
});

both("a denied call does not take the result of one with the same id", async ({ mock, send, calls }) => {
  mock.fixedId = "call_0";
  const tools = { a: giving(() => "a"), b: giving(() => "b") };
  await send({ prompt: "call a b", tools, toolApproval: { a: "denied" } });
  assert.deepEqual([(await calls())[0]?.reason, (await calls())[1]?.reason === "denied"], ["denied", false]);
});

both("the run goes on after a tool's own timeout", async ({ mock, send }) => {
  const hang = giving(async (_, { abortSignal }) => {
    await waitUntil(() => abortSignal?.aborted);
    abortSignal?.throwIfAborted();
  });
  // The first is likely to run out before the call is claimed, and the second while its tool runs.
  for (const toolMs of [1, 1000]) {
    await send({ prompt: "call hang", tools: { hang }, timeout: { toolMs } });
    assert.match(mock.outputs("hang").at(-1) ?? "", /cancelled.*timeout/is);
  }
});

both("the SDK's own tool search is stored, and a tool gets its context", async ({ mock, send }) => {
  mock.arguments = '{"query": "parcel"}';
  const parcel = ai.tool({
    inputSchema,
    contextSchema: z.object({ depot: z.string() }),
    execute: (_, { context }) => context.depot,
  });
  const tools = {
    search: ai.toolSearch(),
    parcel,
    hidden: { ...giving(() => ""), description: "parcel", deferLoading: true },
  };
  await send({
    prompt: "call search parcel",
    tools,
    toolsContext: { parcel: { depot: "Leeds" } },
  } as unknown as Settings);
  assert.match(mock.outputs("search").join(), /hidden/);
  assert.deepEqual(mock.outputs("parcel"), ["Leeds"]);
});

both("a list from prepareStep carries on, until the history is edited", async ({ mock, chat, send }) => {
  await send({ prompt: "Earlier." });
  const sizes: number[][] = [];
  const prepareStep: Settings["prepareStep"] = ({ stepNumber, messages, initialMessages, responseMessages }) => {
    sizes.push([initialMessages.length, responseMessages.length]);
    return stepNumber === 0 ? { messages: messages.slice(-1) } : undefined;
  };
  await send({ prompt: "call f", tools: { f: giving(() => "done") }, prepareStep });
  assert.deepEqual(
    mock.history.map(({ role }) => role),
    ["user", "assistant", "tool"],
  );
  assert.deepEqual(sizes, [
    [3, 0],
    [3, 2],
  ]);

  const tools = { f: giving(async () => (await redact(chat, { texts: [CARD] })).events) };
  await send({
    messages: [user(CARD), user("call f")],
    tools,
    prepareStep: ({ messages }) => ({ messages: [...messages] }),
  });
  assert.doesNotMatch(JSON.stringify(mock.history), new RegExp(CARD));
});

both("settings that would go past the log are refused before anything is stored", async ({ chat, send }) => {
  for (const name of ["experimental_steering", "experimental_toolCallers"]) {
    await assert.rejects(send({ prompt: "Hello.", [name]: {} }), {
      code: "invalid_request",
      message: new RegExp(name),
    });
  }
  assert.deepEqual(await collect(chat.events()), []);
});

type Streamed = Awaited<ReturnType<MockLanguageModelV4["doStream"]>>["stream"];
type ModelPart = Streamed extends ReadableStream<infer Part> ? Part : never;
const tokens = { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0, text: 1, reasoning: 0 };
const saying = (delta: string): ModelPart[] => [
  { type: "text-start", id: "0" },
  { type: "text-delta", id: "0", delta },
  { type: "text-end", id: "0" },
];
const calling: ModelPart = { type: "tool-call", toolCallId: "c1", toolName: "f", input: "{}" };
const ending = (unified: "stop" | "tool-calls"): ModelPart => ({
  type: "finish",
  finishReason: { unified, raw: undefined },
  usage: { inputTokens: tokens, outputTokens: tokens },
});
const scripted = (...streams: ModelPart[][]) =>
  new MockLanguageModelV4({ doStream: streams.map((parts) => ({ stream: convertArrayToReadableStream(parts) })) });

test("a stream that the SDK tries again keeps its turn, and only its last attempt", async (t) => {
  const { chat, send } = await setUp(t, true);
  const responseHeaders = { "retry-after-ms": "1" };
  const error = new ai.APICallError({
    message: "Overloaded.",
    url: "",
    requestBodyValues: {},
    statusCode: 529,
    responseHeaders,
  });
  const model = scripted(
    [...saying("Wrong."), { type: "error", error }],
    [...saying("Right."), calling, ending("tool-calls")],
    [...saying(" Done."), ending("stop")],
  );
  await send({ model, prompt: "Hello.", tools: { f: giving(() => "ran") }, streamRetries: 1 } as Settings);
  assert.deepEqual(await textsOf(chat), ["Hello.", "Right. Done."]);
  assert.match(JSON.stringify(await collect(chat.stream())), /Wrong.*"reset".*Right.*Done.*"finish"/);
});

test("custom parts and the files of reasoning come back to the model and to the page", async (t) => {
  const { chat, send } = await setUp(t, true);
  const parts: ModelPart[] = [
    { type: "custom", kind: "mock.state", providerMetadata: { mock: { id: "s1" } } },
    { type: "reasoning-file", mediaType: "image/png", data: { type: "data", data: new Uint8Array([1, 2, 3]) } },
    { type: "file", mediaType: "image/png", data: { type: "data", data: "BAUG" } },
  ];
  const model = scripted([...parts, calling, ending("tool-calls")], [...saying("Done."), ending("stop")]);
  await send({ model, prompt: "Hello.", tools: { f: giving(() => "ran") } });
  assert.match(JSON.stringify(model.doStreamCalls[1]?.prompt), /mock.state.*s1.*reasoning-file.*AQID.*BAUG/);
  assert.match(JSON.stringify(await loadUIMessages(chat)), /mock.state.*reasoning-file.*base64,AQID.*base64,BAUG/);
});

both("a run goes on record under the person that its conversation names", async ({ chat, send }) => {
  await send({ prompt: "Hello." }, store.conversation(chat.id, { actor: "ann" }));
  await send({ prompt: "call f", tools: { f: { ...giving(() => "ran"), needsApproval: true } } });
  const { version } = await chat.info();
  const [call] = await chat.waitingCalls();
  await send({ messages: verdict(call?.key, false) }, store.conversation(chat.id, { actor: "bob" }));
  assert.match(JSON.stringify(await collect(chat.events(version))), /^(?!.*ann").*bob"/);
});
