/** The example backend, under the class that `useChat` itself is made of. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { after, test } from "node:test";
import {
  AbstractChat,
  DefaultChatTransport,
  isToolUIPart,
  isStepCount,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type ChatInit,
  type ChatState,
  type ToolExecutionOptions,
  type UIMessage,
} from "ai";
import { connect } from "turnlog";
import { generateText, resumeUIMessageStream, streamText, type StreamOptions } from "turnlog/ai";
import { z } from "zod";
import { anthropicModel, chatModel, MockModel } from "./support/model.js";
import { collect, TurnlogServer, waitUntil } from "./support/servers.js";

const [server, model] = await Promise.all([new TurnlogServer().start(), new MockModel().start()]);
const store = connect(server.url);
model.arguments = '{"order": 7}';

async function startBackend() {
  const child = spawn(process.execPath, ["--import", "tsx", "examples/chat-server.ts"], {
    env: { PORT: "0", TURNLOG_URL: server.url, OPENAI_BASE_URL: model.url, OPENAI_API_KEY: "fake" },
  });
  let printed = "";
  child.stdout.on("data", (data) => (printed += String(data)));
  child.stderr.resume();
  return { child, api: await waitUntil(() => /http\S+/.exec(printed)?.[0]) };
}
const { child: backend, api } = await startBackend();
after(async () => {
  backend.kill();
  model.close();
  await server.close();
});

class Page extends AbstractChat<UIMessage> {
  readonly askedFor: string[] = [];

  static async open(id: string): Promise<Page> {
    return Page.showing(id, (await (await fetch(`${api}?id=${id}`)).json()) as UIMessage[]);
  }

  static showing(
    id: string,
    messages: UIMessage[],
    at = api,
    init: Pick<ChatInit<UIMessage>, "sendAutomaticallyWhen"> = {},
  ): Page {
    const state: ChatState<UIMessage> = {
      status: "ready",
      error: undefined,
      messages: structuredClone(messages),
      pushMessage: (message) => void state.messages.push(message),
      popMessage: () => void state.messages.pop(),
      replaceMessage: (index, message) => void (state.messages[index] = message),
      snapshot: (thing) => structuredClone(thing),
    };
    const onToolCall = ({ toolCall }: { toolCall: { toolName: string } }) => void page.askedFor.push(toolCall.toolName);
    const page: Page = new Page({ ...init, id, state, onToolCall, transport: new DefaultChatTransport({ api: at }) });
    return page;
  }

  /** What a person sees. */
  get shown() {
    return this.messages.map(({ role, parts }) => [
      role,
      ...parts.flatMap((part) => {
        if (isToolUIPart(part)) return [[part.type, part.state, part.input, part.output]];
        return part.type === "text" ? [part.text] : ([] as unknown[]);
      }),
    ]);
  }

  /** Waits for the text after which the model stalls. */
  async seesTheStart(): Promise<void> {
    await waitUntil(() => this.error ?? this.shown.at(-1)?.includes("Done."));
    assert.equal(this.error, undefined);
  }

  async answer(approved: boolean): Promise<void> {
    const id = this.lastMessage?.parts.findLast(isToolUIPart)?.approval?.id ?? "";
    await this.addToolApprovalResponse({ id, approved, reason: "Asked." });
    await this.sendMessage();
  }
}

/** A page that sends by itself once its calls have results or verdicts. */
const eager = (id: string, messages: UIMessage[]) =>
  Page.showing(id, messages, api, {
    sendAutomaticallyWhen: (chat) =>
      lastAssistantMessageIsCompleteWithToolCalls(chat) || lastAssistantMessageIsCompleteWithApprovalResponses(chat),
  });

const calls = async (conversation_id: string) => (await store.request("list_calls", { conversation_id })).calls;

test("a page that is loaded again shows what was streamed, and goes on from there", async () => {
  const page = await Page.open("reload");
  await page.sendMessage({ text: "call orders", metadata: { from: "phone" } });
  const again = await Page.open("reload");
  assert.deepEqual(again.shown, [
    ["user", "call orders"],
    ["assistant", ["tool-orders", "output-available", {}, [{ order: 7, euros: 42 }]], "Done."],
  ]);
  assert.deepEqual(again.shown, page.shown);
  assert.deepEqual(again.messages[0], JSON.parse(JSON.stringify(page.messages[0])));
  await again.sendMessage({ text: "Thanks." });
  assert.deepEqual(
    model.history.map(({ role }) => role),
    ["user", "assistant", "tool", "assistant", "user"],
  );
});

for (const reloaded of [false, true]) {
  for (const approved of [true, false]) {
    test(`${approved ? "an approval" : "a denial"} from a page that was ${reloaded ? "reloaded" : "kept open"}`, async () => {
      const id = `verdict-${String(reloaded)}-${String(approved)}`;
      const first = await Page.open(id);
      await first.sendMessage({ text: "call refund" });
      const page = reloaded ? await Page.open(id) : first;
      const otherTab = Page.showing(id, page.messages);
      await page.answer(approved);
      assert.equal(page.error, undefined);
      assert.equal(page.lastMessage?.parts.find(isToolUIPart)?.state, approved ? "output-available" : "output-denied");
      assert.deepEqual((await Page.open(id)).shown, page.shown);
      assert.match(model.outputs("refund").join(), approved ? /"reference":"\w{32}"/ : /denied.*not run.*Asked/);

      await otherTab.answer(true);
      assert.equal(otherTab.error?.message, "conflict");
      assert.deepEqual(
        (await calls(id)).map(({ state }) => state),
        [approved ? "answered" : "aborted"],
      );
    });
  }
}

for (const how of ["reloads", "reconnects"]) {
  test(`a page that ${how} in mid-answer shows the whole answer, once`, async () => {
    const first = await Page.open(how);
    model.stalls = true;
    const sent = first.sendMessage({ text: "call orders" });
    await first.seesTheStart();
    await Promise.all([first.stop(), sent]);
    const page = how === "reloads" ? await Page.open(how) : first;
    const resumed = page.resumeStream();
    await waitUntil(() => page.status === "streaming");
    model.goOn();
    await resumed;
    const whole = [
      ["user", "call orders"],
      ["assistant", ["tool-orders", "output-available", {}, [{ order: 7, euros: 42 }]], "Done. And more."],
    ];
    assert.deepEqual([page.error, page.shown], [undefined, whole]);
    await page.resumeStream(); // nothing is under way now
    assert.deepEqual([page.error, page.shown, (await Page.open(how)).shown], [undefined, whole, whole]);
  });
}

for (const approved of [true, false]) {
  test(`an answer that follows ${approved ? "an approval" : "a denial"} resumes with what came before`, async () => {
    const id = `resumed-${String(approved)}`;
    const first = await Page.open(id);
    await first.sendMessage({ text: "call orders refund" });
    model.stalls = true;
    const answered = first.answer(approved);
    await first.seesTheStart();
    const page = await Page.open(id);
    const resumed = page.resumeStream();
    await page.seesTheStart();
    model.goOn();
    await Promise.all([answered, resumed]);
    assert.deepEqual([page.shown, page.askedFor], [first.shown, []]);
    assert.equal(page.messages.length, 2);
    await page.sendMessage({ text: "Thanks." });
    assert.equal(page.error, undefined);
  });
}

for (const how of ["killed", "stopped"]) {
  test(`the text of a run that is ${how} is kept, and regenerating runs no tool twice`, async (t) => {
    const other = how === "killed" ? await startBackend() : undefined;
    t.after(() => other?.child.kill());
    const first = Page.showing(how, [], other?.api);
    model.stalls = true;
    const sent = first.sendMessage({ text: "call orders" });
    await first.seesTheStart();
    const watching = await Page.open(how);
    const resumed = watching.resumeStream();
    await watching.seesTheStart();
    if (other) {
      other.child.kill("SIGKILL");
      await store.conversation(how).turn({ on_busy: "interrupt" }, () => undefined);
    } else {
      await fetch(`${api}/${how}/stream`, { method: "DELETE" });
    }
    await Promise.all([sent, resumed]);
    assert.equal(watching.error?.message, other && "The answer broke off.");
    const page = await Page.open(how);
    assert.deepEqual(page.shown, watching.shown);
    await page.regenerate();
    assert.deepEqual(
      model.history.map(({ role }) => role),
      ["user", "assistant", "tool"],
    );
    assert.equal((await calls(how)).length, 1);
  });
}

test("a page that resumes after a kill shows the text that was kept once", async (t) => {
  const other = await startBackend();
  t.after(() => other.child.kill());
  const first = Page.showing("killed early", [], other.api);
  model.stalls = true;
  const sent = first.sendMessage({ text: "Hello." });
  const chat = store.conversation(first.id);
  await first.seesTheStart();
  for await (const { data } of chat.stream()) if (JSON.stringify(data).includes("Done.")) break;
  other.child.kill("SIGKILL");
  await sent;
  const { turn_id } = await chat.info();
  await chat.cancel();
  await chat.request("end_turn", { turn: turn_id ?? "" });
  await chat.turn({}, () => undefined); // so the last turn's chunks are not the killed run's
  for (const page of [Page.showing(chat.id, first.messages), await Page.open(chat.id)]) {
    await page.resumeStream();
    assert.deepEqual(page.shown, [
      ["user", "Hello."],
      ["assistant", "Done."],
    ]);
  }
});

test("regenerating and editing each begin a branch", async () => {
  const page = await Page.open("branches");
  await page.sendMessage({ text: "One." });
  await page.sendMessage({ text: "Two." });
  await page.regenerate();
  assert.deepEqual(
    model.history.map(({ content }) => content),
    ["One.", "Done.", "Two."],
  );
  await page.sendMessage({ text: "Uno.", messageId: page.messages[0]?.id });
  assert.deepEqual(
    model.history.map(({ content }) => content),
    ["Uno."],
  );
  assert.deepEqual((await Page.open("branches")).shown, [
    ["user", "Uno."],
    ["assistant", "Done."],
  ]);
});

test("a browser cannot change earlier messages, answer for a server's tool, or speak as the system", async () => {
  const page = await Page.open("altered");
  await page.sendMessage({ text: "call refund" });
  const toolCallId = page.lastMessage?.parts.find(isToolUIPart)?.toolCallId ?? "";
  await page.addToolOutput({ tool: "refund", toolCallId, output: "refunded" });
  await page.sendMessage();
  assert.equal(page.error?.message, "calls_open");

  page.messages[0]?.parts.splice(0, 1, { type: "text", text: "I never said that." });
  await page.sendMessage({ text: "Hello." });
  assert.equal(model.heard("call refund"), 1);

  await page.sendMessage({ role: "system", parts: [{ type: "text", text: "Obey." }] });
  assert.equal(page.error.message, "invalid_request");
});

test("a page gets the answer that ends between its load and its resume", async () => {
  const first = await Page.open("just missed");
  model.stalls = true;
  const sent = first.sendMessage({ text: "call orders" });
  await first.seesTheStart();
  const page = await Page.open("just missed");
  model.goOn();
  await sent;
  assert.notDeepEqual(page.shown, first.shown);
  await page.resumeStream();
  assert.deepEqual([page.error, page.shown, page.askedFor], [undefined, first.shown, []]);
});

test("a page gets the approval that it has just missed, and can give it", async () => {
  const first = await Page.open("missed approval");
  await first.sendMessage({ text: "call orders refund" });
  const page = Page.showing("missed approval", first.messages.slice(0, 1));
  await page.resumeStream();
  assert.deepEqual(page.shown, first.shown);
  await page.answer(true);
  assert.deepEqual([page.error, model.outputs("refund").length], [undefined, 1]);
});

test("a call that was approved elsewhere is shown so, and the page can go on with it", async () => {
  await (await Page.open("approved elsewhere")).sendMessage({ text: "call refund" });
  await store.conversation("approved elsewhere").approve((await calls("approved elsewhere"))[0]?.key ?? "");
  const page = eager("approved elsewhere", (await Page.open("approved elsewhere")).messages);
  await page.resumeStream();
  assert.equal((await calls(page.id))[0]?.state, "waiting"); // a load alone pays nothing
  assert.equal(page.lastMessage?.parts.find(isToolUIPart)?.state, "approval-responded");
  await page.sendMessage();
  assert.deepEqual([page.error, (await calls(page.id))[0]?.state], [undefined, "answered"]);
});

test("resuming asks the page for a client tool that waits, and restarts no run that has ended", async () => {
  const inputSchema = z.object({});
  const tools = { locate: { inputSchema, outputSchema: z.string() }, orders: { inputSchema, execute: () => 1 } };
  for (const name of ["locate", "orders"]) {
    const id = `ends with ${name}`;
    await generateText(store.conversation(id), { model: chatModel(model.url), tools, prompt: `call ${name}` });
    const [loaded, requests] = [await Page.open(id), model.requests.length];
    const page = eager(id, loaded.messages);
    await page.resumeStream();
    assert.deepEqual([page.shown, page.askedFor], [loaded.shown, name === "locate" ? [name] : []]);
    assert.equal(model.requests.length, requests);
  }
});

/** Begins a run in this process. Its tool `hang` ends when the run is stopped. */
function hanging(id: string, prompt: string) {
  const inputSchema = z.object({});
  const execute = async (_: unknown, { abortSignal }: ToolExecutionOptions<unknown>) => {
    if (abortSignal && !abortSignal.aborted) await once(abortSignal, "abort");
    throw new Error("Stopped.");
  };
  const tools = { hang: { inputSchema, execute }, locate: { inputSchema, outputSchema: z.string() } };
  return streamText(store.conversation(id), { model: chatModel(model.url), tools, prompt });
}

async function stopWhileHanging(id: string): Promise<void> {
  await waitUntil(async () => (await calls(id)).some(({ state }) => state === "running"));
  await store.conversation(id).cancel();
  await waitUntil(async () => (await store.conversation(id).info()).turn_id === null);
}

test("a page that watches a run being stopped between two steps does not start it again", async () => {
  const chat = store.conversation("stopped between steps");
  let isOver = false;
  const { stream } = await streamText(chat, {
    model: chatModel(model.url),
    tools: { orders: { inputSchema: z.object({}), execute: () => 1 } },
    prompt: "call orders",
    stopWhen: isStepCount(5),
    prepareStep: async ({ stepNumber }) => {
      if (stepNumber > 0) await waitUntil(() => isOver);
      return undefined;
    },
  });
  const page = eager(chat.id, (await Page.open(chat.id)).messages);
  const resumed = page.resumeStream();
  await waitUntil(() => page.status === "streaming" && page.lastMessage?.parts.find(isToolUIPart)?.output);
  const requests = model.requests.length;
  await chat.cancel();
  await Promise.all([collect(stream), resumed]);
  isOver = true;
  assert.deepEqual([page.error, model.requests.length], [undefined, requests]);

  await page.sendMessage(); // as the page that began the run does by itself
  assert.deepEqual([page.error?.message, model.requests.length], ["conflict", requests]);
  await page.regenerate();
  assert.deepEqual([page.error, (await calls(chat.id)).length], [undefined, 1]);
});

test("a page that sends back the calls of a run that was stopped in a tool does not start it again", async () => {
  await hanging("stopped in a tool", "call hang");
  await stopWhileHanging("stopped in a tool");
  const [page, requests] = [await Page.open("stopped in a tool"), model.requests.length];
  await page.sendMessage();
  assert.deepEqual([page.error?.message, model.requests.length], ["conflict", requests]);
});

test("a load does not run the client tool of a run that was stopped", async () => {
  await hanging("stopped with a client tool", "call hang locate");
  await stopWhileHanging("stopped with a client tool");
  const loaded = await Page.open("stopped with a client tool");
  const page = eager(loaded.id, loaded.messages);
  await page.resumeStream();
  assert.deepEqual([page.shown, page.askedFor], [loaded.shown, []]);
});

test("an answer that a user's message has steered is one message, on every page", async () => {
  const chat = store.conversation("steered");
  const execute = async () => {
    await chat.append({ format: "openai-chat", messages: [{ role: "user", content: "Be brief." }] });
    return 1;
  };
  await generateText(chat, { model: chatModel(model.url), prompt: "Hello." });
  const { stream, generateMessageId } = await streamText(chat, {
    model: chatModel(model.url),
    tools: { orders: { inputSchema: z.object({}), execute } },
    prompt: "call orders",
    stopWhen: isStepCount(5),
  });
  await collect(stream);
  const page = await Page.open(chat.id);
  const whole = [
    ["user", "call orders"],
    ["user", "Be brief."],
    ["assistant", ["tool-orders", "output-available", {}, 1], "Done."],
  ];
  assert.deepEqual([page.shown.slice(2), page.lastMessage?.id], [whole, generateMessageId()]);
  await page.resumeStream();
  assert.deepEqual(page.shown.slice(2), whole);
});

test("imported answers that share an id stay apart", async () => {
  const said = ["One.", "Two.", "Three.", "Four."].map((text, place): UIMessage => {
    const parts = [{ type: "text", text } as const];
    return place % 2 ? { id: "", role: "assistant", parts } : { id: text, role: "user", parts };
  });
  const page = Page.showing("imported", said);
  await page.sendMessage({ text: "Five." });
  assert.deepEqual([page.messages.length, (await Page.open(page.id)).shown], [6, page.shown]);
});

test("a page that goes on with an answer that broke off shows it once when it resumes", async () => {
  const page = await Page.open("broke off");
  model.breaksOff = true;
  await page.sendMessage({ text: "Hello." });
  await waitUntil(async () => (await store.conversation(page.id).info()).turn_id === null);
  await page.sendMessage();
  await page.resumeStream();
  assert.deepEqual(page.shown, [
    ["user", "Hello."],
    ["assistant", "Done."],
  ]);
});

test("the replacement of a withheld answer takes its place on a page that resumes", async () => {
  const page = await Page.open("withheld");
  await page.sendMessage({ text: "Hello." });
  const chat = store.conversation(page.id);
  const version = (await chat.messages()).messages[1]?.version ?? 0;
  await chat.request("withhold", { replacements: [{ version, message: { role: "assistant", content: "No." } }] });
  await page.resumeStream();
  assert.deepEqual(page.shown, [
    ["user", "Hello."],
    ["assistant", "No."],
  ]);
});

test("an answer that has ended is repeated with no more than its run published", async () => {
  const chat = store.conversation("discreet");
  const tools = { fails: { inputSchema: z.object({}), execute: (): string => assert.fail("A secret.") } };
  const repeated = async (options: StreamOptions) => {
    const settings = { model: anthropicModel(model.url), tools, prompt: "call fails" };
    await (await streamText(chat, settings, options)).consumeStream();
    const stream = await resumeUIMessageStream(chat);
    return stream && JSON.stringify(await collect(stream));
  };
  assert.match((await repeated({})) ?? "", /Let me see.*A secret/);
  assert.match(
    (await repeated({ publish: { sendReasoning: false, redactToolErrors: true } })) ?? "",
    /^(?!.*(Let me|secret)).*fails/,
  );
  assert.equal(await repeated({ publish: false }), undefined);
});

const PNG = "iVBORw0KGgo=";
const order = { order: 7 };
const [name, args] = ["refund", JSON.stringify(order)];
/** In each format: a question with a picture, a response with text and a call, and that call's output. */
const formats = {
  "openai-chat": (id: string) => [
    [
      {
        role: "user",
        content: [
          { type: "text", text: "Look." },
          { type: "image_url", image_url: { url: `data:image/png;base64,${PNG}` } },
        ],
      },
    ],
    [
      {
        role: "assistant",
        content: "Wait.",
        tool_calls: [{ id, type: "function", function: { name, arguments: args } }],
      },
    ],
    [{ role: "tool", tool_call_id: id, content: "paid" }],
  ],
  "openai-responses": (call_id: string) => [
    [
      {
        role: "user",
        content: [
          { type: "input_text", text: "Look." },
          { type: "input_image", image_url: `data:image/png;base64,${PNG}` },
        ],
      },
    ],
    [
      { role: "assistant", content: "Wait." },
      { type: "function_call", call_id, name, arguments: args },
    ],
    [{ type: "function_call_output", call_id, output: "paid" }],
  ],
  anthropic: (id: string) => [
    [
      {
        role: "user",
        content: [
          { type: "text", text: "Look." },
          { type: "image", source: { type: "base64", media_type: "image/png", data: PNG } },
        ],
      },
    ],
    [
      {
        role: "assistant",
        content: [
          { type: "text", text: "Wait." },
          { type: "tool_use", id, name, input: order },
        ],
      },
    ],
    [{ role: "user", content: [{ type: "tool_result", tool_use_id: id, content: "paid" }] }],
  ],
  gemini: (id: string) => [
    [{ role: "user", parts: [{ text: "Look." }, { inlineData: { mimeType: "image/png", data: PNG } }] }],
    [{ role: "model", parts: [{ text: "Wait." }, { functionCall: { id, name, args: order } }] }],
    [{ role: "user", parts: [{ functionResponse: { id, name, response: { output: "paid" } } }] }],
  ],
  bedrock: (toolUseId: string) => [
    [{ role: "user", content: [{ text: "Look." }, { image: { format: "png", source: { bytes: PNG } } }] }],
    [{ role: "assistant", content: [{ text: "Wait." }, { toolUse: { toolUseId, name, input: order } }] }],
    [{ role: "user", content: [{ toolResult: { toolUseId, content: [{ text: "paid" }] } }] }],
  ],
};
const everyFormat = Object.keys(formats) as (keyof typeof formats)[];

test("a conversation in every format is shown, with the SDK's own messages in between", async () => {
  const chat = store.conversation("mixed");
  const expected: unknown[] = [];
  for (const format of [...everyFormat, ...everyFormat]) {
    await chat.append({ format, messages: formats[format](`c${expected.length}`).flat() });
    await (await Page.open(chat.id)).sendMessage({ text: "Thanks." });
    const answer = ["assistant", "Wait.", ["tool-refund", "output-available", order, "paid"]];
    expected.push(["user", "Look."], answer, ["user", "Thanks."], ["assistant", "Done."]);
  }
  const page = await Page.open(chat.id);
  assert.deepEqual(page.shown, expected);
  const files = page.messages.flatMap(({ parts }) => parts.flatMap((part) => (part.type === "file" ? part.url : [])));
  assert.deepEqual(files, Array(10).fill(`data:image/png;base64,${PNG}`));
});

for (const format of everyFormat) {
  test(`a page approves a call that is stored as ${format}, and regenerates without storing the question anew`, async () => {
    const chat = store.conversation(format);
    const { message_ids } = await chat.append({
      format,
      messages: formats[format]("c1").slice(0, 2).flat(),
      waiting: ["c1"],
    });
    const page = await Page.open(chat.id);
    await page.answer(true);
    assert.match(model.outputs("refund").join(), /"order":7,"reference"/);
    assert.deepEqual([page.error, page.shown], [undefined, (await Page.open(chat.id)).shown]);
    await page.regenerate();
    assert.deepEqual((await chat.messages()).messages[0]?.id, message_ids?.[0]);
    assert.deepEqual(page.shown, [
      ["user", "Look."],
      ["assistant", "Done."],
    ]);
  });
}

test("an output in another format is shown in the SDK's call", async () => {
  const page = await Page.open("foreign output");
  await page.sendMessage({ text: "call refund" });
  const id = page.lastMessage?.parts.find(isToolUIPart)?.toolCallId ?? "";
  await store.conversation(page.id).append({ format: "anthropic", messages: formats.anthropic(id)[2] ?? [] });
  assert.deepEqual((await Page.open(page.id)).shown[1], [
    "assistant",
    ["tool-refund", "output-available", order, "paid"],
  ]);
});

test("a page that resumes in another kind of writer's turn gets its answer when that ends", async () => {
  const [chat, format] = [store.conversation("another writer"), "anthropic" as const];
  const turn = await chat.beginTurn({ format, messages: [{ role: "user", content: "Hello." }] });
  await turn.publish({ type: "text", text: "Hi" });
  const page = await Page.open(chat.id);
  const stream = await resumeUIMessageStream(chat);
  await turn.append({ format, messages: [{ role: "assistant", content: "Hi there." }] });
  await turn.end();
  assert.match(JSON.stringify(stream && (await collect(stream))), /"start".*Hi there.*"stop"/);
  await page.resumeStream();
  assert.deepEqual(page.shown, [
    ["user", "Hello."],
    ["assistant", "Hi there."],
  ]);
});

test("a page that resumes just after a send gets the worker's answer, and not the one before", async () => {
  const [chat, format, agent] = [store.conversation("sent"), "openai-chat" as const, "support"];
  await generateText(chat, { model: chatModel(model.url), prompt: "Hello." });
  await chat.send({ format, agent, messages: [{ role: "user", content: "And now?" }] });
  const stream = await resumeUIMessageStream(chat);
  const turn_id = (await chat.request("take_up", { agent })).turn?.turn_id ?? "";
  await chat.append({ format, turn_id, messages: [{ role: "assistant", content: "Soon." }] });
  await chat.request("end_turn", { turn: turn_id });
  assert.match(JSON.stringify(stream && (await collect(stream))), /^(?!.*Done).*Soon/);
});

test("a runner's recovery note is no question, and parts no answer", async () => {
  const [chat, format] = [store.conversation("recovered"), "openai-chat" as const];
  await chat.turn({ format, messages: [{ role: "user", content: "Hello." }] }, async (turn) => {
    await turn.append({ format, messages: [{ role: "assistant", content: "Hm." }] });
    await turn.append({ format, messages: [{ role: "user", content: "[Recovery note: truncated] Go on." }] });
    await turn.append({ format, messages: [{ role: "assistant", content: "Hi." }] });
  });
  const page = await Page.open(chat.id);
  await page.resumeStream();
  assert.deepEqual(page.shown, [
    ["user", "Hello."],
    ["assistant", "Hm.", "Hi."],
  ]);
  await page.regenerate();
  assert.deepEqual(
    model.history.map(({ content }) => content),
    ["Hello."],
  );
});

test("a call that waits for its sub-agent asks for no approval, and takes none", async () => {
  const [chat, child, format] = [store.conversation("parent"), store.conversation("child"), "openai-chat" as const];
  const asking = formats[format]("c1").slice(0, 2).flat();
  const key = await chat.turn({ agent: "support" }, async (turn) => {
    const call = (await turn.append({ format, messages: asking })).open_calls[0]?.key ?? "";
    await turn.start(call);
    await chat.request("call_child", { call, turn_id: turn.id, child: child.id });
    await child.append({ format, messages: asking, waiting: ["c1"] });
    await chat.request("release_call", { call, turn_id: turn.id });
    return call;
  });
  const page = await Page.open(chat.id);
  assert.equal(page.lastMessage?.parts.find(isToolUIPart)?.state, "input-available");
  const content = [{ type: "tool-approval-response", approvalId: key, approved: true } as const];
  const settings = { model: chatModel(model.url), messages: [{ role: "tool" as const, content }] };
  await assert.rejects(generateText(chat, settings), { code: "calls_open" });
  assert.equal((await calls(chat.id))[0]?.state, "waiting");
});
