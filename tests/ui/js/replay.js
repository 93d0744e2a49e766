// Feeds the streams that test_replays.py has written to the real clients.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport } from "ai";

const serving = (stream) => async () => new Response(stream, { headers: { "content-type": "text/event-stream" } });

async function replayAiSdk({ held, posts, stream, reloaded }, mayAskToReload) {
  const chat = new Chat({ messages: held, transport: new DefaultChatTransport({ fetch: serving(stream) }) });
  await (posts ? chat.sendMessage() : chat.resumeStream());
  if (mayAskToReload && chat.error?.message.includes("reload")) return;
  assert.ifError(chat.error);
  const fields = ({ type, text, url, state, input, output, errorText }) =>
    ({ type, text, url, state, input, ...(state !== "output-denied" && { output, errorText }) });
  const shown = (messages) =>
    messages.flatMap(({ id, parts }) => parts.filter((p) => p.type !== "step-start").map((p) => ({ id, ...fields(p) })));
  assert.deepEqual(shown(chat.messages), shown(reloaded));
}

async function replayAgUi({ held, stream, reloaded }) {
  const agent = new HttpAgent({ url: "/", initialMessages: held, fetch: serving(stream) });
  await agent.runAgent();
  assert.deepEqual(agent.messages.filter(({ role, content }) => role !== "reasoning" || content), reloaded);
}

const cases = await json(process.stdin);
for (const { seed, mayAskToReload, aiSdk, agUi } of cases) {
  for (const [replay, given] of [[replayAiSdk, aiSdk], [replayAgUi, agUi]]) {
    await replay(given, mayAskToReload).catch((error) => {
      console.error(`${replay.name}, seed ${seed}: ${error.message}`);
      process.exitCode = 1;
    });
  }
}
console.log(cases.length);
