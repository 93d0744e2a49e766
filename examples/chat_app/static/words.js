// What the customer reads. turnlog's own texts are for developers and models, so the page goes by codes and states.
const DECIDED = "That has been decided already.";
const PROBLEMS = {
  offline: "We cannot reach the shop just now. We will keep trying.",
  lost: "We lost the connection to the shop. If that did not go through, please try again.",
  unknown_conversation: "This chat does not exist. It may have been deleted.",
  unknown_message: "We cannot find that message.",
  already_approved: DECIDED,
  already_started: DECIDED,
  already_answered: DECIDED,
  already_aborted: DECIDED,
  turn_in_progress: "An answer is on its way. Wait for it, or stop it first.",
  not_in_inbox: "That message is no longer waiting.",
  inbox_full: "Too many messages are waiting. Withdraw one, or wait for an answer.",
  invalid_request: "We could not read that. Please put it another way.",
  on_hold: "We are required to keep this for now, so it was not deleted.",
};
export const explain = (code) => PROBLEMS[code] ?? "Something went wrong on our side. Please try again.";

export function describe(call) {
  const order = call.arguments?.match(/\d+/)?.[0] ?? "";
  return { refund: `Refund of order ${order}`, track_parcel: `Tracking of order ${order}` }[call.name] ?? "A step";
}

export const needsApproval = (call) => call.state === "waiting" && !call.approved;

export function statusOf(call) {
  if (needsApproval(call)) return "needs your approval";
  if (call.state === "answered") return call.is_error ? "failed" : "done";
  if (call.state !== "aborted") return "in progress";
  if (call.settled === "ran") return "done";
  if (call.outcome === "unknown" && !call.settled) return "interrupted";
  return call.reason === "denied" ? "declined" : "cancelled";
}

// Taking messages out of the chat cancels a refund that waits in them, and does not take back one that was paid.
export function warningsAbout(messages) {
  const warnings = {
    done: "has been paid, and this will not undo it",
    interrupted: "may have been paid, and this will not undo it",
    "in progress": "may have been paid, and this will not undo it",
    "needs your approval": "is waiting for your approval, and this will cancel it",
  };
  const refunds = messages.flatMap((message) => message.parts).filter((part) => part.name === "refund");
  return refunds.filter((call) => warnings[statusOf(call)]).map((call) => `${describe(call)} ${warnings[statusOf(call)]}.`);
}
