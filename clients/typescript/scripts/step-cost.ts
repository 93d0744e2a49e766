/**
 * What turnlog adds to a step of the AI SDK, in a short and in a long conversation.
 *
 *     npm run step-cost [-- MESSAGES]
 *
 * A run is a user's message, three responses with one call each, and an answer: four steps, with a scripted model. The
 * SDK checks and converts the whole list, which would drown the rest. So it is handed only the list's last message, after
 * turnlog has built the whole. The figures are CPU time, of this process and, on Linux, of the server.
 */

import { readFileSync } from "node:fs";
import * as ai from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";
import { FORMAT, writeResponse, writeUser } from "../src/ai/codec.js";
import { Run } from "../src/ai/run.js";
import { connect, type Conversation } from "../src/index.js";
import { TurnlogServer } from "../test/support/servers.js";

const [STEPS, RUNS, BATCH] = [4, 15, 1000];
const TEXT = "A sentence of about the length that people write. ".repeat(3);
const tools = { add: ai.tool({ inputSchema: z.object({}), execute: () => 2 }) };
const tokens = { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0, text: 1, reasoning: 0 };

let responses = 0;
const model = new MockLanguageModelV4({
  doGenerate() {
    const calls = ++responses % STEPS > 0;
    const call = { type: "tool-call", toolCallId: `call_${responses}`, toolName: "add", input: "{}" } as const;
    return Promise.resolve({
      content: [calls ? call : { type: "text", text: "Done." }],
      finishReason: { unified: calls ? "tool-calls" : "stop", raw: undefined },
      usage: { inputTokens: tokens, outputTokens: tokens },
      warnings: [],
    });
  },
});

/** As `generateText` of turnlog/ai does it. */
async function send(chat: Conversation): Promise<void> {
  const run = await Run.begin(chat, { tools, prompt: "Add." }, undefined);
  const { settings } = run;
  await ai.generateText({
    ...(settings as object),
    model,
    stopWhen: ai.isStepCount(STEPS),
    messages: settings.messages.slice(-1),
    async prepareStep(options) {
      const prepared = await settings.prepareStep(options);
      return { ...prepared, messages: prepared?.messages?.slice(-1) };
    },
  });
  await run.end();
}

const server = await new TurnlogServer().start();

/** The CPU milliseconds of this process and of the server, for each of some runs. */
async function measure(chat: Conversation, runs: number): Promise<[number, number]> {
  const ofServer = () => {
    if (process.platform !== "linux") return NaN;
    const fields = readFileSync(`/proc/${server.pid}/stat`, "utf8").split(" ");
    return 10 * (Number(fields[13]) + Number(fields[14]));
  };
  const [own, served] = [process.cpuUsage(), ofServer()];
  for (let count = 0; count < runs; count++) await send(chat);
  const { user, system } = process.cpuUsage(own);
  return [(user + system) / 1000 / runs, (ofServer() - served) / runs];
}

const row = (...cells: string[]) => {
  console.log(cells.map((cell) => cell.padStart(14)).join(""));
};

try {
  const store = connect(server.url);
  await measure(store.conversation("warm-up"), RUNS);
  row("CPU ms a step", "messages", "client", "server", "ratio", "first run");
  let short: number | undefined;
  for (const size of [100, Number(process.argv[2] ?? 10_000)]) {
    const chat = store.conversation(`with ${size}`);
    const all = Array.from({ length: size }, (_, n) =>
      n % 2
        ? writeResponse({ role: "assistant", content: `${n} ${TEXT}` })
        : writeUser({ role: "user", content: `${n} ${TEXT}` }),
    );
    while (all.length > 0) await chat.append({ format: FORMAT, messages: all.splice(0, BATCH) });
    const [firstOwn, firstServed] = await measure(chat, 1);
    const [own, served] = await measure(chat, RUNS);
    const both = own + (served || 0);
    short ??= both;
    const figures = [own / STEPS, served / STEPS, both / short].map((figure) => figure.toFixed(2));
    row("AI SDK", size.toLocaleString("en"), ...figures, (firstOwn + (firstServed || 0)).toFixed(0));
  }
} finally {
  await server.close();
}
