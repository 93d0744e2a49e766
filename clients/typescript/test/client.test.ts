import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { connect, hasCode, type ConnectOptions } from "turnlog";
import { collect, listen, TurnlogServer, waitUntil } from "./support/servers.js";

const server = await new TurnlogServer().start();
after(() => server.close());
const store = connect(server.url);
const format = "openai-chat";
const say = (content: string) =>
  ({ format, messages: [{ role: "user", content }] }) satisfies { format: typeof format; messages: unknown[] };
const asking = {
  role: "assistant",
  tool_calls: [{ id: "c1", type: "function", function: { name: "f", arguments: "{}" } }],
};

/** A client whose requests pass through `meddle`, which sends them with `send`. */
function meddled(
  meddle: (send: () => Promise<Response>, request: Request) => Promise<Response>,
  options?: ConnectOptions,
) {
  return connect(server.url, {
    ...options,
    fetch: (url, init) => meddle(() => fetch(url, init), new Request(url, init)),
  });
}

test("a transcript's first messages are skipped only while they are still its first", async () => {
  const chat = store.conversation("skipping");
  const messages = ["One.", "Two.", "Three."].map((content) => ({ role: "user", content }));
  await chat.append({ format: "openai-chat", messages });
  const read = (fields: object) => chat.transcript({ format: "openai-chat", ...fields });
  assert.deepEqual((await read({ skip: 2, epoch: 0 })).messages, messages.slice(2));
  assert.deepEqual((await read({ skip: 3, epoch: 0 })).messages, []);
  await assert.rejects(read({ skip: 4, epoch: 0 }), { code: "version_conflict" });
  await assert.rejects(read({ skip: 1 }), { code: "invalid_request" });
  await assert.rejects(read({ skip: 1, epoch: 0, last_turns: 1 }), { code: "invalid_request" });
  await chat.request("rewind", { to_version: 2 });
  await assert.rejects(read({ skip: 1, epoch: 0 }), { code: "version_conflict" });
});

test("input waits in the inbox, once however often it is sent, until it is withdrawn or taken up", async () => {
  const [chat, agent] = [store.conversation("inbox"), "sorter"];
  const listed = async (fields: object) => (await store.conversations(fields)).conversations.map(({ id }) => id);
  let lost = false;
  const flaky = meddled(async (send) => {
    const response = await send();
    if (lost) return response;
    lost = true;
    throw new Error("The answer was lost.");
  });
  const first = await flaky.conversation(chat.id).send({ ...say("One."), agent, context: { user: 7 } });
  const second = await chat.send({ ...say("Two."), agent });
  assert.deepEqual(
    (await chat.inbox()).map(({ id }) => id),
    [first.id, second.id],
  );
  await chat.withdraw(second.id);
  assert.deepEqual(await listed({ needs_answer: true, agent }), [chat.id]);
  assert.deepEqual(await listed({ needs_answer: true, agent: "another" }), []);

  const { turn } = await chat.request("take_up", { agent });
  assert.ok(turn);
  assert.deepEqual([turn.context, await chat.inbox()], [{ user: 7 }, []]);
  await assert.rejects(chat.withdraw(first.id), { code: "not_in_inbox" });
  await chat.request("give_up", { turn: turn.turn_id, error: "It is down." });
  assert.deepEqual(await listed({ given_up: true }), [chat.id]);
});

test("a backend sends for an owner, polls the draft, edits, and reads the branch that it left", async () => {
  const [chat, agent] = [store.conversation("drafts"), "drafter"];
  await chat.send({ ...say("One."), agent, owner: "ann", client_id: "m1" });
  await assert.rejects(chat.send({ ...say("Mine."), agent, owner: "bob" }), { code: "unknown_conversation" });
  assert.equal((await chat.draft()).status, "due");
  const turn = (await chat.request("take_up", { agent })).turn?.turn_id ?? "";
  await chat.request("publish", { turn, chunks: ["So"] });
  const { after } = await chat.draft();
  await chat.request("publish", { turn, chunks: [" far"] });
  const { status, parts } = await chat.draft({ after });
  assert.deepEqual([status, parts.map(({ text }) => text)], ["answering", [" far"]]);
  await chat.request("end_turn", { turn });

  const [question] = (await chat.messages()).messages;
  assert.equal(question?.client_id, "m1");
  await chat.send({ ...say("Uno."), agent, rewind_before: question.id });
  for (const fields of [{ branch: question.id }, { around: question.id }]) {
    const { messages, is_live } = await chat.messages(fields);
    assert.deepEqual([messages.map(({ id }) => id), is_live], [[question.id], false]);
  }
});

test("a waiting call gets one decision", async () => {
  const [approved, denied] = [store.conversation("approved"), store.conversation("denied")];
  for (const chat of [approved, denied]) await chat.append({ format, messages: [asking], waiting: ["c1"] });
  const [call] = await approved.waitingCalls();
  assert.ok(call);
  assert.deepEqual([call.approved, (await approved.approve(call.key)).approved], [false, true]);
  await assert.rejects(approved.deny(call.key), { code: "already_approved" });
  assert.equal((await denied.deny("c1", { note: "Too much." })).reason, "denied");
  assert.deepEqual(await denied.waitingCalls(), []);
  assert.match(JSON.stringify(await denied.transcript({ format })), /Too much/);
});

test("a decision records the person", async () => {
  const chat = store.conversation("by-a-person");
  await chat.append({ format, messages: [asking], waiting: ["c1"] });
  await chat.approve("c1", { actor: "Zoë 100%" });
  assert.match(JSON.stringify(await chat.request("read_events")), /Zoë 100%"/);
});

test("a conversation's person goes on record with its turns", async () => {
  const chat = store.conversation("for-a-person", { actor: "ann" });
  await chat.turn({}, async (turn) => {
    await turn.append({ format, messages: [asking] });
    await turn.abort("c1", { reason: "denied" });
  });
  assert.match(JSON.stringify(await collect(chat.events())), /ann"/);
});

test("a person's conversations are found, summed and exported, and erased once no hold is left", async () => {
  const [chat, owner] = [store.conversation("ada's"), "ada/lovelace"];
  const expires_at = "2999-01-01T00:00:00Z";
  await chat.update({ owner, expires_at });
  await chat.turn(say("Where is my kettle?"), (turn) =>
    turn.reportRequest({ provider: "mock", model: "mock", input_tokens: 5 }),
  );
  const { hits } = await store.search({ query: "kett", prefix: true, group: true, owner, wait_seconds: 10 });
  assert.deepEqual(
    hits.map((hit) => hit.conversation_id),
    [chat.id],
  );
  const { rows } = await store.usage({ by: "owner" });
  assert.equal(rows.find((row) => row.owner === owner)?.usage.input_tokens, 5);
  assert.match((await collect(store.export({ owner }))).join(""), /<html.*my kettle.*<\/html>/s);

  await chat.hold({ reason: "A dispute." });
  const info = await chat.info();
  assert.deepEqual([info.hold?.reason, Date.parse(info.expires_at ?? "")], ["A dispute.", Date.parse(expires_at)]);
  await assert.rejects(chat.erase(), { code: "on_hold" });
  await chat.liftHold();
  await store.erase({ owner });
  await assert.rejects(collect(store.export({ owner })), { status: 404 });
});

test("a file comes back byte for byte", async () => {
  const [chat, url] = [store.conversation("file"), "data:image/png;base64,iVBORw0KGgo="];
  await chat.append({ format, messages: [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }] });
  const part = (await chat.messages()).messages[0]?.parts[0];
  assert.ok(part?.type === "file" && part.id);
  assert.equal(Buffer.from(await chat.file(part.id)).toString("base64"), "iVBORw0KGgo=");
  await assert.rejects(chat.file("file_1_9"), { code: "unknown_file" });
});

test("a turn stores a call, claims it and records its output", async () => {
  const chat = store.conversation("turn");
  await chat.turn(say("Go."), async (turn) => {
    await turn.transcript({ format });
    await chat.append(say("Meanwhile."));
    const [call] = (await turn.append({ format, messages: [asking] })).open_calls;
    assert.ok(call);
    const refused = await chat.transcript({ format }).catch((error: unknown) => error);
    assert.ok(hasCode(refused, "calls_open"));
    assert.equal(refused.problem.calls[0]?.key, call.key);
    assert.match((await turn.start(call.key)).idempotency_key, /^\w{32}$/);
    await turn.output(call.key, { output: "ok" });
  });
  const { messages } = await chat.transcript({ format });
  assert.deepEqual(
    (messages as { role: string }[]).map(({ role }) => role),
    ["user", "assistant", "tool", "user"],
  );
  assert.equal((await chat.request("read_conversation")).turn_id, null);
});

test("a turn whose work throws aborts its calls", async () => {
  const chat = store.conversation("throws");
  const work = chat.turn(say("Go."), async (turn) => {
    await turn.append({ format, messages: [asking] });
    throw new Error("boom");
  });
  await assert.rejects(work, /boom/);
  assert.equal((await chat.request("read_call", { call: "c1" })).reason, "cancelled");
});

test("heartbeats bear no key, go on after a failure, and tell of an interruption", async () => {
  const keys: unknown[] = [];
  const flaky = meddled((send, request) => {
    if (!request.url.endsWith("/heartbeats")) return send();
    return keys.push(request.headers.get("idempotency-key")) === 1 ? Promise.reject(new Error("lost")) : send();
  });
  const chat = store.conversation("beats");
  const turn = await flaky.conversation("beats").beginTurn({ lease_seconds: 2 });
  const { lease_expires_at: first } = await chat.request("read_conversation");
  await waitUntil(async () => (await chat.request("read_conversation")).lease_expires_at !== first);
  assert.deepEqual(keys.slice(0, 2), [null, null]);
  await Promise.all([once(turn.signal, "abort"), chat.turn({ on_busy: "interrupt" }, () => undefined)]);
  assert.ok(hasCode(turn.signal.reason, "turn_ended"));
  await turn.end();
});

test("a cancel aborts the signal of its own turn alone, whose published text is kept", async () => {
  const [chat, other] = [store.conversation("cancel"), store.conversation("goes-on")];
  await other.turn({}, async ({ signal }) => {
    await chat.turn(say("Go."), async (turn) => {
      await turn.publish("So far");
      const [, cancelled] = await Promise.all([once(turn.signal, "abort"), turn.flush().then(() => chat.cancel())]);
      assert.equal(cancelled.turn_id, turn.id);
      assert.match(String(turn.signal.reason), /cancelled/);
    });
    assert.equal(signal.aborted, false);
  });
  assert.match(JSON.stringify((await chat.messages()).messages.find(({ partial }) => partial)), /So far/);
});

test("chunks go in batches, once each, and a stream ends with its turn and goes on from an id", async () => {
  const paths: string[] = [];
  const lossy = meddled(async (send, request) => {
    const response = await send();
    const path = request.url.split("/").at(-1) ?? "";
    if (path !== "heartbeats" && paths.push(path) === 2) throw new TypeError("reset");
    return response;
  });
  const chat = store.conversation("chunks");
  const sent = ["", null, { type: "text", text: "a\n\nb" }, ...Array.from({ length: 1000 }, (_, n) => n)];
  const turn = await lossy.conversation(chat.id).beginTurn(say("Go."));
  const live = collect(chat.stream());
  await turn.run(async () => {
    await assert.rejects(turn.publish(1n), { code: "invalid_request" });
    for (const data of sent) await turn.publish(data);
    await turn.append({ format, messages: [{ role: "assistant", content: "Done." }] });
    await turn.publish("last");
  });
  assert.deepEqual(paths, ["turns", "stream", "stream", "stream", "messages", "stream", "end"]);
  const chunks = await live;
  assert.deepEqual(
    chunks.map(({ data }) => data),
    [...sent, "last"],
  );
  assert.deepEqual(await collect(chat.stream({ after: chunks.at(-3)?.id })), chunks.slice(-2));
  await turn.publish("too late");
  await assert.rejects(turn.flush(), { code: "turn_ended" });
  await assert.rejects(turn.publish("later still"), { code: "turn_ended" });
});

test("a conversation is updated, and a call in doubt is settled", async () => {
  const chat = store.conversation("settle");
  await chat.turn(say("Go."), (turn) => turn.append({ format, messages: [asking] }));
  assert.equal((await chat.update({ title: "Refund" })).title, "Refund");
  assert.equal((await chat.settle("c1", { ran: true, output: "ok" })).settled, "ran");
});

test("a write whose answers are lost is stored once", async () => {
  const answers = [
    () => Promise.reject(new TypeError("reset")),
    () => Promise.resolve(new Response("", { status: 502 })),
  ];
  const lossy = meddled(async (send) => {
    const response = await send();
    return answers.shift()?.() ?? response;
  });
  assert.equal((await lossy.conversation("lossy").append(say("Once."))).version, 1);
  assert.equal(answers.length, 0);
  const chat = store.conversation("lossy");
  for (let n = 0; n < 2; n++) assert.equal((await chat.append(say("Two."), { idempotencyKey: "k" })).version, 2);
  await assert.rejects(chat.append(say("Three."), { idempotencyKey: "k" }), { code: "idempotency_key_reused" });
});

test("a server that hangs, is busy or is no turnlog server gives a typed error", async (t) => {
  const asked: string[] = [];
  const other = await listen((request, response) => {
    const [, kind = ""] = request.url?.split("/") ?? [];
    asked.push(kind);
    if (kind === "busy") response.writeHead(503, { "retry-after": "3600" }).end();
    if (kind === "page") response.writeHead(200, { "content-type": "text/html" }).end("<p>");
  });
  t.after(() => {
    other.close();
  });
  const ask = (kind: string, options?: ConnectOptions) =>
    connect(`${other.url}/${kind}/`, options).request("list_calls");
  await assert.rejects(ask("busy"), { code: "unavailable", message: /answered 503/ });
  await assert.rejects(ask("page"), { code: "configuration_error" });
  assert.deepEqual(asked, ["busy", "page"]);
  await assert.rejects(ask("hangs", { timeoutSeconds: 0.05, retryForSeconds: 0 }), {
    code: "unavailable",
    message: /no answer/,
  });
  const signal = AbortSignal.timeout(20);
  await assert.rejects(connect(`${other.url}/hangs`).request("list_calls", {}, { signal }), { name: "TimeoutError" });
});

test("ids stay text, and bad input is refused by name", async () => {
  for (const id of ["a/b?c#d", "100% ü 🙂", "...", "%2E%2E", "a\\b"]) {
    await store.conversation(id).append(say("Hi."));
    assert.equal((await store.conversation(id).request("read_conversation")).id, id);
  }
  for (const id of ["", ".", "..", "\ud800"]) {
    await assert.rejects(store.conversation(id).request("erase"), {
      code: "invalid_request",
      message: /conversation_id/,
    });
  }
  const chat = store.conversation("...");
  // @ts-expect-error: the field is misspelt
  await assert.rejects(chat.append({ ...say("Hi."), expected_verison: 1 }), /expected_verison/);
  // @ts-expect-error: there is no such format
  await assert.rejects(chat.transcript({ format: "openai" }), { code: "invalid_request", status: 422 });
  // @ts-expect-error: the summary is missing
  await assert.rejects(chat.request("compact"), /summary/);
  // @ts-expect-error: there is no such operation
  await assert.rejects(chat.request("compress"), /no operation compress/);
  await assert.rejects(chat.append({ format, messages: [1n] }), { code: "invalid_request", message: /BigInt/ });
  assert.throws(() => connect("127.0.0.1:8000"), { code: "configuration_error" });
  assert.throws(() => connect(server.url, { apiKey: "" }), { code: "configuration_error" });
});

test("lists and events are read page by page", async () => {
  const messages = Array.from({ length: 600 }, () => ({ role: "user", content: "x" }));
  for (const id of ["list-1", "list-1", "list-2", "list-3"]) await store.conversation(id).append({ format, messages });
  const pages = await collect(store.pages("list_conversations", { prefix: "list-", limit: 2 }));
  assert.deepEqual(
    pages.map((page) => page.conversations.length),
    [2, 1],
  );
  assert.equal((await collect(store.conversation("list-1").events(100))).length, 1100);
  assert.deepEqual(await collect(store.conversation("list-4").events()), []);
});

test("a feed that is cut before its first event misses nothing", async () => {
  let connections = 0;
  const cut = meddled(async (send) => {
    const response = await send();
    if (++connections > 1) return response;
    const reader = response.body?.getReader();
    const opening = await reader?.read();
    await reader?.cancel();
    await store.conversation("gap").append(say("While nobody listened."));
    return new Response(opening?.value, response);
  });
  const feed = cut.follow("follow_tenant", {}, { signal: AbortSignal.timeout(60_000) });
  assert.equal((await feed.next()).value?.data.conversation_id, "gap");
  await feed.return();
});

test("a feed goes on across a SIGKILL of the server, and from an id", async () => {
  const chat = connect(server.url, { retryForSeconds: 120 }).conversation("feed");
  await chat.append(say("One."));
  const stop = new AbortController();
  const feed = chat.follow("follow_conversation", {}, { signal: stop.signal });
  const first = (await feed.next()).value;
  await server.stop("SIGKILL");
  const [second] = await Promise.all([feed.next(), chat.append(say("Two.")), server.start()]);
  assert.deepEqual([first?.data.version, second.value?.data.version], [1, 2]);
  const pending = feed.next();
  stop.abort();
  assert.equal((await pending).done, true);

  const resumed = chat.follow("follow_conversation", {}, { lastEventId: first?.id });
  assert.equal((await resumed.next()).value?.data.version, 2);
  await chat.request("erase");
  await assert.rejects(resumed.next(), { code: "position_lost" });
});

test("a feed replaces a connection that has fallen silent", async () => {
  await store.conversation("silent").append(say("One."));
  const silences = [new Response(new ReadableStream(), { headers: { "content-type": "text/event-stream" } })];
  const client = meddled(async (send) => silences.pop() ?? send());
  const feed = client.conversation("silent").follow("follow_conversation", {}, { silenceSeconds: 0.2 });
  assert.equal((await feed.next()).value?.data.version, 1);
  await feed.return();
});

// Last, since from here on the server wants a key.
test("the API key is sent", async () => {
  const apiKey = server.command("keys", "create", "--tenant", "acme", "--role", "reader");
  await waitUntil(() =>
    store.request("list_calls").then(
      () => false,
      (error: unknown) => hasCode(error, "unauthorized"),
    ),
  );
  const reader = connect(server.url, { apiKey });
  assert.deepEqual((await reader.request("list_calls")).calls, []);
  await assert.rejects(reader.conversation("x").append(say("Hi.")), { code: "forbidden", status: 403 });
});
