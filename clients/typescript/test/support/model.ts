/**
 * A loopback model that speaks OpenAI's Chat API and Anthropic's, streamed or not. It shares no code with turnlog.
 *
 * To the message "call a b" it answers by calling the tools a and b, and to anything else with text. Like a real
 * provider, its Chat side rejects a history unless each call has exactly one output before anyone else speaks.
 */

import assert from "node:assert/strict";
import type { ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { listen } from "./servers.js";

interface Message {
  role: string;
  content: string | { type: string; text?: string }[] | null;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
}

interface Call {
  id: string;
  name: string;
}

export function chatModel(url: string) {
  return createOpenAI({ baseURL: url, apiKey: "fake" }).chat("mock");
}

export function anthropicModel(url: string) {
  return createAnthropic({ baseURL: url, apiKey: "fake" })("claude-sonnet-4-5");
}

export class MockModel {
  url = "";
  /** The messages of each request. */
  readonly requests: Message[][] = [];
  down = false;
  /** Why a request is refused, if it is. */
  refuses: (messages: Message[]) => string | undefined = () => undefined;
  /** The next stream ends in an error, after its text. */
  breaksOff = false;
  /** The next stream with text stays open after it, until `goOn`. */
  stalls = false;
  goOn = (): void => undefined;
  /** The id of every call, as some servers give. */
  fixedId: string | undefined;
  arguments = "{}";
  /** What a Chat response says beside its calls. */
  preamble: string | undefined;
  close = (): void => undefined;

  async start(): Promise<this> {
    const server = await listen(async (request, response) => {
      const { messages, stream } = (await json(request)) as { messages: Message[]; stream?: boolean };
      const turn = this.requests.push(messages);
      const chat = request.url === "/chat/completions";
      const fault = this.down ? "The model is down." : (this.refuses(messages) ?? (chat && findFault(messages)));
      if (fault) return reply(response, { error: { message: fault } }, this.down ? 500 : 400);
      const last = messages.at(-1);
      const [verb, ...names] = last?.role === "user" ? textOf(last).split(" ") : [];
      const calls = (verb === "call" ? names : []).map((name, n) => ({
        name,
        id: this.fixedId ?? `call_${turn}_${n}`,
      }));
      return chat ? this.#chat(response, calls, stream) : anthropic(response, calls, turn, stream);
    });
    Object.assign(this, server);
    return this;
  }

  get history(): Message[] {
    return this.requests.at(-1) ?? [];
  }

  /** The outputs of a tool's calls, in the last Chat request. */
  outputs(tool: string): string[] {
    const ids = this.history.flatMap((m) => m.tool_calls ?? []).flatMap((c) => (c.function.name === tool ? c.id : []));
    return this.history.filter((message) => ids.includes(message.tool_call_id ?? "")).map(textOf);
  }

  /** How many user messages of the last request hold these words. */
  heard(words: string): number {
    return this.history.filter((message) => message.role === "user" && textOf(message).includes(words)).length;
  }

  assertEachRequestIsAPrefixOfTheNext(): void {
    assert.ok(this.requests.length > 1);
    for (const [index, request] of this.requests.slice(0, -1).entries()) {
      assert.equal(JSON.stringify(this.requests[index + 1]?.slice(0, request.length)), JSON.stringify(request));
    }
  }

  #chat(response: ServerResponse, calls: Call[], stream?: boolean): ServerResponse {
    const tool_calls = calls.map(({ id, name }, index) => ({
      index,
      id,
      type: "function",
      function: { name, arguments: this.arguments },
    }));
    const message = {
      role: "assistant",
      ...(calls.length ? { tool_calls, content: this.preamble } : { content: "Done." }),
    };
    const ending = { index: 0, finish_reason: calls.length ? "tool_calls" : "stop" };
    const usage = { prompt_tokens: 11, completion_tokens: 3 };
    if (!stream) return reply(response, { choices: [{ ...ending, message }], usage });
    if (this.stalls && calls.length === 0) {
      this.stalls = false;
      const rest = { choices: [{ ...ending, delta: { content: " And more." } }], usage };
      this.goOn = () => void response.end(`data: ${JSON.stringify(rest)}\n\n`);
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta: message }] })}\n\n`);
      return response;
    }
    const last = this.breaksOff
      ? { error: { message: "Overloaded." } }
      : { choices: [{ ...ending, delta: {} }], usage };
    this.breaksOff = false;
    return replyInEvents(response, [{ choices: [{ index: 0, delta: message }] }, last]);
  }
}

/** Each response begins with thinking, under a signature of its own. */
function anthropic(response: ServerResponse, calls: Call[], turn: number, stream?: boolean): ServerResponse {
  const signature = `signature ${turn}`;
  const uses = calls.map((call) => ({ type: "tool_use", ...call, input: {} }));
  const message = { type: "message", usage: { input_tokens: 11, output_tokens: 3 } };
  const stop_reason = calls.length ? "tool_use" : "end_turn";
  if (!stream) {
    const said = calls.length ? uses : [{ type: "text", text: "Done." }];
    const content = [{ type: "thinking", thinking: "Let me see.", signature }, ...said];
    return reply(response, { ...message, content, stop_reason });
  }
  const blocks: object[][] = [
    [
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking: "Let me " },
      { type: "thinking_delta", thinking: "see." },
      { type: "signature_delta", signature },
    ],
    ...uses.map((use) => [use, { type: "input_json_delta", partial_json: "{}" }]),
  ];
  if (!calls.length)
    blocks.push([
      { type: "text", text: "" },
      { type: "text_delta", text: "Done." },
    ]);
  return replyInEvents(response, [
    { type: "message_start", message },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: "content_block_start", index, content_block },
      ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: message.usage },
    { type: "message_stop" },
  ]);
}

function findFault(messages: Message[]): string | undefined {
  let awaited: string[] = [];
  for (const message of [...messages, { role: "end", content: null }]) {
    if (message.role === "tool") {
      const place = awaited.indexOf(message.tool_call_id ?? "");
      if (place < 0) return "An output answers no open call.";
      awaited.splice(place, 1);
    } else if (awaited.length) {
      return `No tool output found for ${awaited.join()}.`;
    } else {
      awaited = (message.tool_calls ?? []).map((call) => call.id);
    }
  }
  return undefined;
}

function textOf({ content }: Message): string {
  return typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? "").join("");
}

function reply(response: ServerResponse, body: object, status = 200): ServerResponse {
  return response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

function replyInEvents(response: ServerResponse, events: object[]): ServerResponse {
  const body = events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  return response.writeHead(200, { "content-type": "text/event-stream" }).end(body);
}
