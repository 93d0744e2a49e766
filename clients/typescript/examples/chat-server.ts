/**
 * A backend for `useChat`, whose history is in turnlog. A refund needs the user's approval.
 *
 *     turnlog serve &
 *     OPENAI_API_KEY=... npx tsx examples/chat-server.ts
 *
 * POST /api/chat takes what `useChat` sends, and GET /api/chat?id=... gives the messages to start it with.
 * It has no sign-in: a real backend must check that the conversation is the user's own.
 */

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, tool } from "ai";
import { connect, TurnlogError } from "turnlog";
import { claimedCall, loadUIMessages, streamText, type UIRequest } from "turnlog/ai";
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
    needsApproval: true,
    // A payment provider would get this key, so that it too refunds only once.
    execute: ({ order }, options) => ({ order, reference: claimedCall(options).idempotency_key }),
  }),
};

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (request.method === "GET") {
    const id = new URL(request.url ?? "", "http://127.0.0.1").searchParams.get("id") ?? "";
    const messages = await loadUIMessages(store.conversation(id));
    response.setHeader("content-type", "application/json").end(JSON.stringify(messages));
    return;
  }
  const ui = (await json(request)) as UIRequest & { id: string };
  const result = await streamText(store.conversation(ui.id), {
    model: openai.chat(process.env.MODEL ?? "gpt-5-mini"),
    tools,
    stopWhen: stepCountIs(10),
    ui,
  });
  await result.pipeUIMessageStreamToResponse(response);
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
