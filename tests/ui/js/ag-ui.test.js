// HttpAgent passes every event through its verifier, and a run that breaks a rule rejects.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { HttpAgent } from "@ag-ui/client";
import { atGate, balanced, kill, open, refunds, through, until } from "./replicas.js";

const url = "/api/ag-ui";
const warnings = [];
console.warn = (text) => warnings.push(text); // as of a field that the protocol does not have

function page(threadId = randomUUID(), fetch = balanced) {
  const agent = new HttpAgent({ url, threadId, fetch });
  agent.events = [];
  agent.subscribe({ onEvent: ({ event }) => void agent.events.push(event) });
  return agent;
}

function say(agent, content, parameters) {
  agent.addMessage({ id: randomUUID(), role: "user", content });
  return agent.runAgent(parameters);
}

const brief = ({ role, content, toolCalls = [] }) => [`${role}:`, content, ...toolCalls.map((c) => c.function.name)];
const seen = (agent) => agent.messages.map((message) => brief(message).filter(Boolean).join(" "));
const shows = (agent, text) => until(() => seen(agent).join().includes(text));
const streamed = (agent) => agent.events.filter((e) => e.type === "TEXT_MESSAGE_CONTENT").map((e) => e.delta).join("");
const SLOW = ["reasoning: Counting.", "assistant: One two three four."];

/** The page has what it should, and a reload gives the same. */
async function ends(agent, expected) {
  const reloaded = page(agent.threadId);
  await reloaded.runAgent();
  assert.deepEqual([seen(agent), agent.messages, warnings], [expected, reloaded.messages, []]);
}

test("it sends, and gets the answer as events", async () => {
  const agent = page();
  await agent.runAgent();
  await say(agent, "look");
  const found = '{"customer":"ann"}';
  await ends(agent, ["user: look", "assistant: Looking. look_up", `tool: ${found}`, `assistant: Result: ${found}`]);
  assert.equal(streamed(agent), `Looking.Result: ${found}`);
  assert.equal(agent.events.find(({ type }) => type === "TOOL_CALL_RESULT").content, found);
});

test("a refresh in mid-answer has no gap and no repeat", async () => {
  const first = page();
  const left = say(first, "slow refresh");
  await shows(first, "One two ");
  first.abortRun();
  await left;
  const second = page(first.threadId);
  const runs = [second.runAgent(), first.runAgent()];
  await shows(second, "One two ");
  open("refresh");
  await Promise.all(runs);
  for (const agent of [first, second]) await ends(agent, ["user: slow refresh", ...SLOW]);
  assert.equal(streamed(second), "three four.");
});

test("it approves and denies, after a reload too", async () => {
  const first = page();
  await say(first, "refund 1 2");
  const second = page(first.threadId);
  await second.runAgent();
  for (const agent of [second, first]) {
    const [yes, no] = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "resolved" }));
    await agent.runAgent({ resume: [{ ...yes, payload: { approved: true } }, { ...no, payload: { approved: false } }] });
    const denied = "This tool call was denied. The tool was not run.";
    const outputs = ["tool: Refunded 1.", `tool: ${denied}`, "assistant: Result: Refunded 1."];
    await ends(agent, ["user: refund 1 2", "assistant: Let me see. refund refund", ...outputs]);
  }
  assert.deepEqual([refunds(1), refunds(2)], [1, 0]);
});

test("it approves what a sub-agent asks, and moves on from an approval", async () => {
  const agent = page();
  const answer = (entry) => ({ resume: [{ interruptId: agent.pendingInterrupts[0].id, ...entry }] });
  await say(agent, "delegate refund 3");
  await agent.runAgent(answer({ status: "resolved", payload: { approved: true } }));
  const done = ["assistant: clerk", "tool: Result: Refunded 3.", "assistant: Result: Result: Refunded 3."];
  await ends(agent, ["user: delegate refund 3", ...done]);
  await say(agent, "refund 4");
  await say(agent, "never mind", answer({ status: "cancelled" }));
  await ends(agent, [...seen(agent).slice(0, 7), "user: never mind", "assistant: You said: never mind"]);
  assert.deepEqual([refunds(3), refunds(4), agent.pendingInterrupts], [1, 0, []]);
});

test("it runs a client's tool", async () => {
  const agent = page();
  await say(agent, "where");
  const [toolCallId] = agent.events.at(-1).outcome.pendingToolCallIds;
  agent.addMessage({ id: randomUUID(), role: "tool", toolCallId, content: "Oslo" });
  await agent.runAgent();
  await ends(agent, ["user: where", "assistant: locate", "tool: Oslo", "assistant: Result: Oslo"]);
});

test("it stops, and regenerates at once", async () => {
  const agent = page();
  const run = say(agent, "slow stop");
  await shows(agent, "One two ");
  await balanced(`${url}/${agent.threadId}/stop`, { method: "POST" });
  await run;
  assert.deepEqual([agent.events.at(-1).outcome, agent.messages.at(-1).metadata], [{ type: "cancelled" }, { partial: true }]);
  assert.deepEqual(seen(agent), ["user: slow stop", "reasoning:", "assistant: One two "]);
  open("stop");
  agent.setMessages(agent.messages.slice(0, 1));
  await agent.runAgent({ forwardedProps: { regenerate: true } });
  await ends(agent, ["user: slow stop", ...SLOW]);
});

test("it edits only when it says so", async () => {
  const agent = page();
  await say(agent, "one");
  const edited = [{ ...agent.messages[0], content: "two" }];
  for (const [edit, text] of [[false, "one"], [true, "two"]]) {
    agent.setMessages(edited);
    await agent.runAgent({ forwardedProps: { edit } });
    await ends(agent, [`user: ${text}`, `assistant: You said: ${text}`]);
  }
});

test("a second tab's message waits, and both answers come in their places", async () => {
  const first = page();
  const second = page(first.threadId);
  const runs = [say(first, "slow queue")];
  await shows(first, "One two ");
  runs.push(say(second, "me too"));
  await shows(second, "One two ");
  open("queue");
  await Promise.all(runs);
  await ends(second, ["user: slow queue", ...SLOW, "user: me too", "assistant: You said: me too"]);
});

test("a failure is an error in a customer's words", async () => {
  const agent = page();
  await say(agent, "fail");
  assert.deepEqual(agent.events.at(-1), { type: "RUN_ERROR", message: "The answer failed. Please try again." });
});

test("a turn goes on after a SIGKILL, whichever replica the page was on", async (t) => {
  t.mock.method(console, "error", () => {});
  const sender = page();
  const sent = say(sender, "slow kill").catch(() => {});
  const [worker, other] = await atGate("kill");
  const [cutOff, spared] = [worker, other].map((replica) => page(sender.threadId, through(replica)));
  const runs = [assert.rejects(cutOff.runAgent()), spared.runAgent()];
  for (const agent of [cutOff, spared]) await shows(agent, "One two ");
  kill(worker);
  open("kill");
  await runs[0];
  cutOff.fetch = through(other);
  await Promise.all([cutOff.runAgent(), runs[1], sent]);
  for (const agent of [cutOff, spared]) await ends(agent, ["user: slow kill", ...SLOW]);
});
