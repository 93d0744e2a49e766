import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  validateUIMessages,
} from "ai";
import { atGate, balanced, kill, open, refunds, through, until } from "./replicas.js";

const api = "/api/ai-sdk";
const history = async (id) => (await balanced(`${api}/${encodeURIComponent(id)}/messages`)).json();

/** What a page does as it loads. */
async function load(id = `chat/${randomUUID()}`, fetch = balanced) {
  const chat = new Chat({
    id,
    messages: await history(id),
    transport: new DefaultChatTransport({ api, fetch }),
    sendAutomaticallyWhen: (state) =>
      lastAssistantMessageIsCompleteWithApprovalResponses(state) || lastAssistantMessageIsCompleteWithToolCalls(state),
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      chat.ran.push(toolName);
      void chat.addToolOutput({ tool: toolName, toolCallId, output: { city: "Oslo" } });
    },
  });
  chat.ran = [];
  return chat;
}

const brief = (part) => (isToolUIPart(part) ? `${part.type} ${part.state}` : (part.text ?? part.type));
const seen = (messages) => messages.map(({ parts }) => parts.filter((p) => p.type !== "step-start").map(brief).join("|"));
const shows = (chat, text) => until(() => seen(chat.messages).join().includes(text));
const asked = (chat) => chat.lastMessage.parts.filter((part) => part.state === "approval-requested");

/** The page has what it should, and a reload gives the same. */
async function ends(chat, expected) {
  await until(() => chat.error || (chat.status === "ready" && String(seen(chat.messages)) === String(expected))).catch(() => {});
  assert.deepEqual([chat.error, seen(chat.messages)], [undefined, expected]);
  const stored = await validateUIMessages({ messages: await history(chat.id) });
  const said = ({ id, parts }) => [id, parts.map((part) => [part.type, part.text, part.input, part.output])];
  assert.deepEqual(stored.map(said), chat.messages.map(said));
}

test("it sends, and is shown a server's tool without running it", async () => {
  const chat = await load();
  await chat.resumeStream();
  await chat.sendMessage({ text: "hello" });
  await chat.sendMessage({ text: "look" });
  const looked = 'Looking.|tool-look_up output-available|Result: {"customer":"ann"}';
  await ends(chat, ["hello", "You said: hello", "look", looked]);
  assert.deepEqual([chat.ran, chat.lastMessage.parts.find(isToolUIPart).output], [[], { customer: "ann" }]);
});

test("a refresh in mid-answer has no gap and no repeat, nor has one just before the end", async () => {
  const first = await load();
  void first.sendMessage({ text: "slow refresh" });
  await shows(first, "One two ");
  await first.stop(); // the page is gone
  const [second, late] = [await load(first.id), await load(first.id)];
  const resumed = second.resumeStream();
  await until(() => second.status === "streaming");
  await shows(second, "One two ");
  open("refresh");
  await resumed;
  await late.resumeStream();
  for (const chat of [second, late]) await ends(chat, ["slow refresh", "Counting.|One two three four."]);
});

test("it approves and denies, and a second tab is shown the first one's decision", async () => {
  const chat = await load();
  await chat.sendMessage({ text: "refund 1 2" });
  const other = await load(chat.id);
  for (const [tab, approvals] of [[chat, [true, false]], [other, [false, true]]]) {
    for (const part of asked(tab)) await tab.addToolApprovalResponse({ id: part.approval.id, approved: approvals.shift() });
    const calls = "tool-refund output-available|tool-refund output-denied";
    await ends(tab, ["refund 1 2", `Let me see.|${calls}|Result: Refunded 1.`]);
  }
  assert.deepEqual([refunds(1), refunds(2)], [1, 0]);
});

test("it approves what a sub-agent asks", async () => {
  const chat = await load();
  await chat.sendMessage({ text: "delegate refund 3" });
  await ends(chat, ["delegate refund 3", "tool-refund approval-requested"]);
  await chat.addToolApprovalResponse({ id: asked(chat)[0].approval.id, approved: true });
  await ends(chat, ["delegate refund 3", "tool-clerk output-available|Result: Result: Refunded 3."]);
  assert.equal(refunds(3), 1);
});

test("it runs a client's tool once, also for a sub-agent", async () => {
  const chat = await load();
  await chat.sendMessage({ text: "where" });
  const own = ["where", 'tool-locate output-available|Result: {"city":"Oslo"}'];
  await ends(chat, own);
  await chat.resumeStream();
  await chat.sendMessage({ text: "delegate where" });
  await ends(chat, [...own, "delegate where", 'tool-clerk output-available|Result: Result: {"city":"Oslo"}']);
  assert.deepEqual(chat.ran, ["locate", "locate"]);
});

test("it stops, and regenerates at once", async () => {
  const chat = await load();
  const sent = chat.sendMessage({ text: "slow stop" });
  await shows(chat, "One two ");
  await balanced(`${api}/${encodeURIComponent(chat.id)}/stop`, { method: "POST" });
  await sent;
  await ends(chat, ["slow stop", "One two "]);
  assert.equal(chat.lastMessage.metadata.partial, true);
  open("stop");
  await chat.regenerate();
  await ends(chat, ["slow stop", "Counting.|One two three four."]);
  assert.equal(chat.lastMessage.metadata.partial, false);
});

test("it regenerates and edits, and an edit after a reload keeps its file", async () => {
  const chat = await load();
  await chat.sendMessage({ text: "count" });
  await chat.sendMessage({ text: "later" });
  await chat.regenerate({ messageId: chat.messages[1].id });
  await ends(chat, ["count", "Answer 2."]);
  const file = { type: "file", mediaType: "text/csv", filename: "a.csv", url: `data:text/csv;base64,${btoa("7,8")}` };
  await chat.sendMessage({ text: "first", files: [file], messageId: chat.messages[0].id });
  const again = await load(chat.id);
  await again.sendMessage({ text: "second", files: [again.messages[0].parts[0]], messageId: chat.messages[0].id });
  await ends(again, ["file|second", "You said: 7,8 second"]);
});

test("a second tab's message waits, and a page that loads then gets both answers in their places", async () => {
  const first = await load();
  const second = await load(first.id);
  void first.sendMessage({ text: "slow queue" });
  await shows(first, "One two ");
  const sent = second.sendMessage({ text: "me too" });
  await until(async () => (await history(first.id)).at(-1).metadata.waiting);
  const third = await load(first.id);
  const resumed = third.resumeStream();
  await until(() => third.status === "streaming");
  open("queue");
  await Promise.all([sent, resumed]);
  assert.deepEqual(seen(second.messages), ["me too", "You said: me too"]);
  await ends(third, ["slow queue", "Counting.|One two three four.", "me too", "You said: me too"]);
});

test("a failure is an error in a customer's words", async () => {
  const chat = await load();
  await chat.sendMessage({ text: "fail" });
  assert.equal(chat.error.message, "The answer failed. Please try again.");
});

test("a turn goes on after a SIGKILL, whichever replica the page was on", async () => {
  const sender = await load();
  void sender.sendMessage({ text: "slow kill" });
  const [worker, other] = await atGate("kill");
  let target = worker;
  const cutOff = await load(sender.id, (...request) => through(target)(...request));
  const spared = await load(sender.id, through(other));
  const streams = [cutOff.resumeStream(), spared.resumeStream()];
  for (const chat of [cutOff, spared]) await until(() => chat.status === "streaming").then(() => shows(chat, "One two "));
  kill(worker);
  open("kill");
  await streams[0];
  assert.equal(cutOff.status, "error");
  target = other;
  await Promise.all([cutOff.resumeStream(), streams[1]]);
  for (const chat of [cutOff, spared]) await ends(chat, ["slow kill", "Counting.|One two three four."]);
});
