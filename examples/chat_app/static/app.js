// The page draws what is stored, and reads it again after every change, whether or not that change got an answer.
// The address says what to show: #chat for its newest messages, and #chat?around=message for any others.
import { $, el, redraw } from "./dom.js";
import { describe, explain, needsApproval, statusOf, warningsAbout } from "./words.js";

const EMPTY = { info: {}, draft: { parts: [] }, page: { messages: [], waiting: [], continuations: [], is_live: true } };
let { info, draft, page } = EMPTY; // the draft is what the model has written of a message that is not stored yet
let chat, place; // the two parts of the address
let [readProblem, changeProblem] = [null, null];
const unsent = new Map(); // what is in the text box, for each chat
let editing = null; // and what stands in for that during an edit

const randomId = () => crypto.getRandomValues(new BigUint64Array(2)).join("");
const isBusy = () => ["due", "overdue", "answering", "stopping"].includes(draft.status);
const isAtEnd = () => page.is_live && !page.has_newer;
const textOf = ({ parts }) => parts.map((part) => (part.type === "text" ? part.text : "")).join("");
const typed = () => editing ?? unsent.get(chat) ?? unsent.set(chat, { text: "" }).get(chat);

// Throws an error whose message is a code.
async function api(method, path, body) {
  const options = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const attempt = () => fetch(path, { ...options, signal: AbortSignal.timeout(30_000) });
  const response = await attempt().catch(() => body?.key && attempt().catch(() => null)); // a key makes it safe
  if (!response) throw new Error(method === "GET" ? "offline" : "lost");
  const answer = await response.json().catch(() => null);
  if (!response.ok || (method === "GET" && !answer)) throw new Error(answer?.code);
  return answer;
}

// Reading

const newest = { chat: 0, sidebar: 0 }; // these count requests, so that a slow answer cannot replace a later one
let timer;

// This repeats itself. So the page follows an answer, sees what other tabs do, and gets over an outage.
async function load() {
  clearTimeout(timer);
  const [request, isFirst] = [++newest.chat, !info.id];
  const path = `/chats/${chat}?${place}&seen=${page.version ?? 0}`;
  const read = chat ? await api("GET", path).catch((error) => ({ problem: error.message })) : EMPTY;
  if (request !== newest.chat) return;
  readProblem = read.problem ?? null;
  if (readProblem === "unknown_conversation") ({ info, draft, page } = EMPTY);
  else if (readProblem === null) ({ info, draft, page } = { ...read, page: read.page ?? page });
  timer = setTimeout(load, isBusy() && readProblem === null ? 150 : 2000);
  if (read.page || !isBusy()) loadSidebar();
  draw();
  const wanted = isFirst && $(place.get("around"));
  if (wanted) (wanted.scrollIntoView({ block: "center" }), wanted.focus());
}

async function loadSidebar() {
  const [request, query] = [++newest.sidebar, $("search").value.trim()];
  const rows = await api("GET", query ? `/search?q=${encodeURIComponent(query)}` : "/chats").catch(() => null);
  if (request === newest.sidebar) drawSidebar(rows, query);
}

function open() {
  const [id, query] = location.hash.slice(1).split("?");
  [chat, place] = [id.replace(/[^\w-]/g, ""), new URLSearchParams(query)];
  [{ info, draft, page }, editing, readProblem, changeProblem] = [EMPTY, null, null, null];
  $("menu").ariaExpanded = false;
  draw();
  load();
}

function go(id) {
  if (location.hash.slice(1) === id) return;
  history.pushState(null, "", `#${id}`);
  open();
}

// Changing

const underWay = new Set(); // so that an impatient click does not make a change twice
async function change(name, work) {
  if (underWay.has(name)) return;
  underWay.add(name);
  changeProblem = null;
  await work().catch((error) => (changeProblem = error.message));
  underWay.delete(name);
  draw();
  load();
}
const post = (action, body) => change(action + JSON.stringify(body), () => api("POST", `/chats/${chat}/${action}`, body));

// This reads the chat afresh, from its end: another tab may have paid, or the refund may lie beyond this page.
async function mayDrop(isDropped) {
  const [path, dropped] = [`/chats/${chat}`, []];
  for (let before = ""; before !== null; ) {
    const { messages, has_older } = (await api("GET", path + before)).page;
    dropped.unshift(...messages.filter(isDropped));
    before = has_older && messages.every(isDropped) ? `?before=${messages[0].id}` : null;
  }
  const warnings = warningsAbout(dropped);
  return !warnings.length || confirm(`${warnings.join("\n")}\n\nGo on all the same?`);
}

// With no text this asks for an answer. With `replaces`, that message and all after it become another version.
const send = (request) =>
  change(`send ${request.replaces?.id}`, async () => {
    const { text, replaces } = request;
    const [from, id] = [chat, chat || (request.chat ??= randomId())];
    if (replaces && !(await mayDrop((message) => message.version >= replaces.version))) return;
    // A request keeps its key until it has got through, so sending it again stores it once.
    if (!request.key || request.keyFor !== text) Object.assign(request, { key: randomId(), keyFor: text });
    await api("POST", `/chats/${id}/send`, { text, replaces: replaces?.id, key: request.key });
    const typedSince = request.text?.startsWith(text) ? request.text.slice(text.length) : request.text;
    Object.assign(request, { text: typedSince, key: null, chat: null });
    if (request === editing) editing = null;
    if (chat !== from) return; // the customer has opened another chat meanwhile
    if (!from) (unsent.set(id, request), unsent.delete(from));
    go(id);
    $("scroller").scrollTop = $("scroller").scrollHeight;
  });

const erase = (path, question) =>
  change(path, async () => {
    if (!confirm(`${question} This cannot be undone.`)) return;
    await api("DELETE", path);
    if (path === "/chats") unsent.clear();
    go("");
  });

function edit(message) {
  editing = message && { text: textOf(message), replaces: message };
  draw();
  $("text").focus();
}

// Drawing

const button = (label, id, onclick, more) => el("button", { id, onclick, ...more }, label);
const note = (...children) => el("p", { className: "note" }, ...children);
const link = (label, query, more) => el("a", { href: `#${chat}?${new URLSearchParams(query)}`, ...more }, label);

function draw() {
  const view = $("scroller");
  const staysAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 80;
  redraw($("history"), drawHistory());
  redraw($("next"), drawNext());
  $("live").firstChild.textContent = draft.version === page.version ? textOf(draft) : ""; // or the page may have it
  $("live").hidden = $("stop").hidden = !(isBusy() && isAtEnd());
  $("title").textContent = info.title ?? "";
  $("welcome").hidden = Boolean(chat);
  $("delete").hidden = !info.id;
  $("editing").hidden = !editing;
  $("other").hidden = page.is_live;
  $("composer").hidden = !page.is_live || readProblem === "unknown_conversation";
  $("back").href = `#${chat}`;
  if ($("text").value !== typed().text) $("text").value = typed().text;
  const problem = changeProblem ?? readProblem;
  const said = problem === null ? "" : explain(problem);
  if ($("problem").textContent !== said) $("problem").textContent = said;
  if (staysAtEnd) view.scrollTop = view.scrollHeight;
}

function drawHistory() {
  const groups = []; // a question, or all the messages of one answer
  for (const message of page.messages) {
    if (message.role !== "user" && groups.length && groups.at(-1)[0].role !== "user") groups.at(-1).push(message);
    else groups.push([message]);
  }
  const branch = page.is_live ? {} : { branch: place.get("branch") ?? place.get("around") };
  const more = (label, message) => note(link(label, { around: message.id, ...branch }));
  return [
    page.has_older && more("Earlier messages", page.messages[0]),
    groups.map((group, at) => drawGroup(group, { isWhole: at > 0 || !page.has_older })),
    page.has_newer && more("Later messages", page.messages.at(-1)),
  ];
}

function drawGroup(group, { isWhole }) {
  const [first] = group;
  const mayReplace = page.is_live && !isBusy() && !page.waiting.length;
  const rate = (label, liked) => {
    const ariaPressed = first.metadata.liked === liked;
    const toggle = () => post("feedback", { message: first.id, liked: ariaPressed ? null : liked });
    return button(label, `${first.id}-${liked}`, toggle, { ariaPressed });
  };
  const isQuestion = first.role === "user";
  const isWriting = isBusy() && isAtEnd() && group.includes(page.messages.at(-1));
  const actions = isQuestion
    ? [mayReplace && button("Edit", `${first.id}-edit`, () => edit(first))]
    : isWhole && !isWriting && [
        mayReplace && button("Regenerate", `${first.id}-again`, () => send({ replaces: first })),
        rate("Helpful", true),
        rate("Not helpful", false),
      ];
  const wasStopped = group.at(-1).role === "system" && !group.at(-2)?.partial && !isWriting;
  return el(
    "article",
    { className: isQuestion ? "question" : "answer" },
    group.filter((message) => message.role !== "system").map(drawMessage),
    wasStopped && note("This answer was cut short."),
    el("div", { className: "actions" }, group.map(drawVersions), actions),
  );
}

function drawMessage(message) {
  const parts = message.parts.map((part) => {
    if (part.type === "text") return el("p", { className: "text" }, part.text);
    return part.type === "tool_call" && drawCall(part);
  });
  const className = message.id === place.get("around") ? "message wanted" : "message";
  return el("div", { id: message.id, className, tabIndex: -1 }, parts, message.partial && note("This answer was cut short."));
}

function drawCall(call) {
  const decide = (label, approved, more) =>
    button(label, `${call.key}-${approved}`, () => post("decide", { call: call.key, approved }), more);
  return el(
    "div",
    { className: needsApproval(call) ? "call waiting" : "call" },
    el("header", {}, el("b", {}, describe(call)), el("span", {}, statusOf(call))),
    call.state === "answered" && !call.is_error && el("p", {}, call.output),
    needsApproval(call) && el("footer", {}, decide("Approve", true, { className: "primary" }), decide("Decline", false)),
  );
}

// Any message can have other versions. These are links, since looking at one changes nothing.
function drawVersions({ id, siblings }) {
  const versions = [id, ...siblings].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const at = versions.indexOf(id);
  const arrow = (label, ariaLabel, around) => (around ? link(label, { around }, { ariaLabel }) : el("i", {}, label));
  const [previous, next] = [arrow("‹", "Previous version", versions[at - 1]), arrow("›", "Next version", versions[at + 1])];
  return siblings.length > 0 && el("span", { className: "versions" }, previous, `${at + 1} / ${versions.length}`, next);
}

// What stands below the messages: why there is no answer, and the messages that wait for their turn.
function drawNext() {
  const last = page.messages.at(-1);
  const isIdle = isAtEnd() && !isBusy();
  const isLate = draft.status === "overdue" || (draft.status === "due" && info.turn_id); // that turn failed, or died
  const waiting = page.waiting.filter(textOf);
  const isUnanswered = isIdle && !waiting.length && (last?.role === "user" || (info.given_up_at && !last?.partial));
  const why = info.given_up_at ? "Sorry, we could not answer that. " : "This has no answer yet. ";
  const until = info.stopped ? "Not sent" : isIdle ? "Waiting for your decision above" : "Waiting for its turn";
  const drawWaiting = (input) => {
    const withdraw = button("Withdraw", input.id, () => post("withdraw", { input: input.id }));
    const actions = el("div", { className: "actions" }, until, withdraw);
    return el("article", { className: "queued" }, el("p", { className: "message" }, textOf(input)), actions);
  };
  return [
    isLate && note("Our assistant is having trouble. We will keep trying."),
    isUnanswered && note(why, button("Try again", "retry", () => send({}))),
    !(isBusy() && page.is_live) && page.continuations.length > 0 &&
      note(link("Show what came next before", { around: page.continuations.at(-1) })),
    waiting.map(drawWaiting),
    isIdle && info.stopped && waiting.length > 0 && note(button("Send what is waiting", "release", () => send({}))),
  ];
}

function drawSidebar(rows, query) {
  const links = (rows ?? []).map((row) => {
    const id = row.conversation_id ?? row.id;
    const href = row.message_id ? `#${id}?around=${row.message_id}` : `#${id}`;
    const snippet = row.message_id && el("small", {}, row.snippet);
    return el("a", { id: `chat-${id}`, href, ariaCurrent: id === chat ? "page" : null }, el("span", {}, row.title), snippet);
  });
  const none = rows ? (query ? "Nothing found." : "No chats yet.") : "We cannot load your chats just now.";
  redraw($("chats"), links.length ? links : [el("p", {}, none)]);
}

// Input

$("text").oninput = () => (typed().text = $("text").value);
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("composer").onsubmit = (event) => {
  event.preventDefault();
  if (typed().text.trim()) send(typed());
};
for (const suggestion of $("welcome").querySelectorAll("button")) {
  suggestion.onclick = () => send(Object.assign(typed(), { text: suggestion.textContent }));
}
$("stop").onclick = () => post("stop");
$("cancel").onclick = () => edit(null);
$("switch").onclick = () =>
  change("switch", async () => {
    const [id, message] = [chat, place.get("branch") ?? place.get("around")];
    const kept = new Set(page.messages.map((shown) => shown.id));
    if (await mayDrop((other) => !kept.has(other.id))) await api("POST", `/chats/${id}/switch`, { message });
  });
$("delete").onclick = () => erase(`/chats/${chat}`, "Delete this chat?");
$("forget").onclick = () => erase("/chats", "Delete all your chats?");
$("search").oninput = loadSidebar;
$("menu").onclick = () => ($("menu").ariaExpanded = $("menu").ariaExpanded === "false");
document.querySelector("aside").onclick = (event) => {
  if (event.target.closest("a")) $("menu").ariaExpanded = false;
};

// The page may change between the two clicks of a double click, so the second could land on any button.
window.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) (event.preventDefault(), event.stopPropagation());
}, { capture: true });

window.onhashchange = open;
open();
