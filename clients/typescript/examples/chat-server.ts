/**
 * A backend for `useChat`, whose history is in turnlog. A refund needs the user's approval.
 *
 *     turnlog serve &
 *     OPENAI_API_KEY=... npx tsx examples/chat-server.ts
 *
 * POST /api/chat takes what `useChat` sends, and GET /api/chat?id=... gives the messages to start it with.
 * GET /api/chat/ID/stream resumes the last answer, and DELETE stops one that is under way.
 * It has no sign-in: a real backend must check that the conversation is the user's own.
 */

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { isStepCount, pipeUIMessageStreamToResponse, tool, toUIMessageStream } from "ai";
import { connect, TurnlogError } from "turnlog";
import { claimedCall, loadUIMessages, resumeUIMessageStream, streamText, type UIRequest } from "turnlog/ai";
import { z } from "zod";

const store = connect(process.env.TURNLOG_URL ?? "http://127.0.0.1:8000", { apiKey: process.env.TURNLOG_API_KEY });

const tools = {
  orders: tool({
    description: "List the user's orders.",
    inputSchema: z.object({}),
    execute: () => [{ order: 7, euros: 42 }],
  }),
  refund: tool({
    description: "Refund an order.",
    inputSchema: z.object({ order: z.number() }),
    // A payment provider would get this key, so that it too refunds only once.
    execute: ({ order }, options) => ({ order, reference: claimedCall(options).idempotency_key }),
  }),
};

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = new URL(request.url ?? "", "http://127.0.0.1");
  const streamOf = /([^/]+)\/stream$/.exec(url.pathname)?.[1];
  if (streamOf) {
    const chat = store.conversation(decodeURIComponent(streamOf));
    if (request.method === "DELETE") await chat.cancel();
    const stream = request.method === "GET" && (await resumeUIMessageStream(chat));
    if (stream) await pipeUIMessageStreamToResponse({ response, stream });
    else response.writeHead(204).end();
    return;
  }
  if (request.method === "GET") {
    const messages = await loadUIMessages(store.conversation(url.searchParams.get("id") ?? ""));
    response.setHeader("content-type", "application/json").end(JSON.stringify(messages));
    return;
  }
  const ui = (await json(request)) as UIRequest & { id: string };
  const { stream, generateMessageId } = await streamText(store.conversation(ui.id), {
    model: openai.chat(process.env.MODEL ?? "gpt-5-mini"),
    tools,
    toolApproval: { refund: "user-approval" },
    stopWhen: isStepCount(10),
    ui,
  });
  await pipeUIMessageStreamToResponse({ response, stream: toUIMessageStream({ stream, tools, generateMessageId }) });
}

const server = createServer((request, response) => {
  handle(request, response).catch((error: unknown) => {
    console.error(error);
    if (!response.headersSent) response.statusCode = error instanceof TurnlogError ? error.status : 500;
    response.end(error instanceof TurnlogError ? error.code : "error");
  });
}).listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}/api/chat`);
});
