// Generated from the server's OpenAPI document by `npm run generate`. Do not edit.

import type { components } from "./schema.js";

export const routes = {
  abort_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/abort","query":[],"body":true},
  admin_abort_call: {"method":"POST","path":"/v1/admin/conversations/{conversation_id}/calls/{call}/abort","query":[],"body":true},
  admin_repair: {"method":"POST","path":"/v1/admin/repair","query":[],"body":true},
  annotate: {"method":"PATCH","path":"/v1/conversations/{conversation_id}/messages/{message}","query":[],"body":true},
  append: {"method":"POST","path":"/v1/conversations/{conversation_id}/messages","query":[],"body":true},
  approve: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/approve","query":[],"body":true},
  begin_turn: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns","query":[],"body":true},
  call_heartbeat: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/heartbeat","query":[],"body":true},
  cancel: {"method":"POST","path":"/v1/conversations/{conversation_id}/cancel","query":[],"body":true},
  check_history: {"method":"POST","path":"/v1/check","query":[],"body":true},
  compact: {"method":"POST","path":"/v1/conversations/{conversation_id}/compact","query":[],"body":true},
  deny: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/deny","query":[],"body":true},
  end_turn: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/end","query":[],"body":true},
  erase: {"method":"DELETE","path":"/v1/conversations/{conversation_id}","query":[],"body":false},
  erase_owner: {"method":"DELETE","path":"/v1/owners/{owner}","query":[],"body":false},
  export_owner: {"method":"GET","path":"/v1/owners/{owner}/export","query":["form","cursor"],"body":false},
  find_doubts: {"method":"POST","path":"/v1/conversations/{conversation_id}/doubts","query":[],"body":true},
  follow_conversation: {"method":"GET","path":"/v1/conversations/{conversation_id}/feed","query":["after"],"body":false},
  follow_stream: {"method":"GET","path":"/v1/conversations/{conversation_id}/stream","query":["after"],"body":false},
  follow_tenant: {"method":"GET","path":"/v1/feed","query":["start"],"body":false},
  fork: {"method":"POST","path":"/v1/conversations/{conversation_id}/fork","query":[],"body":true},
  give_up: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/give-up","query":[],"body":true},
  healthz: {"method":"GET","path":"/healthz","query":[],"body":false},
  heartbeat: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/heartbeat","query":[],"body":true},
  heartbeats: {"method":"POST","path":"/v1/heartbeats","query":[],"body":true},
  hold: {"method":"POST","path":"/v1/conversations/{conversation_id}/hold","query":[],"body":true},
  import_history: {"method":"POST","path":"/v1/conversations/{conversation_id}/import","query":[],"body":true},
  leave_job: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/leave","query":[],"body":true},
  leave_turn: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/leave","query":[],"body":true},
  lift_hold: {"method":"DELETE","path":"/v1/conversations/{conversation_id}/hold","query":[],"body":false},
  list_calls: {"method":"GET","path":"/v1/calls","query":["limit","cursor","state","tool","older_than_seconds","conversation_id","outcome","unsettled"],"body":false},
  list_conversations: {"method":"GET","path":"/v1/conversations","query":["limit","cursor","state","tool","older_than_seconds","prefix","owner","parent","metadata","order","needs_answer","given_up","on_hold","agent"],"body":false},
  list_inbox: {"method":"GET","path":"/v1/conversations/{conversation_id}/inbox","query":[],"body":false},
  list_waiting_calls: {"method":"GET","path":"/v1/conversations/{conversation_id}/waiting-calls","query":[],"body":false},
  metrics: {"method":"GET","path":"/metrics","query":[],"body":false},
  publish: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/stream","query":[],"body":true},
  read_call: {"method":"GET","path":"/v1/conversations/{conversation_id}/calls/{call}","query":[],"body":false},
  read_chunks: {"method":"GET","path":"/v1/conversations/{conversation_id}/chunks","query":["after"],"body":false},
  read_claim: {"method":"GET","path":"/v1/conversations/{conversation_id}/calls/{call}/claim","query":["turn_id"],"body":false},
  read_conversation: {"method":"GET","path":"/v1/conversations/{conversation_id}","query":[],"body":false},
  read_decision: {"method":"GET","path":"/v1/conversations/{conversation_id}/calls/{call}/decision","query":[],"body":false},
  read_events: {"method":"GET","path":"/v1/conversations/{conversation_id}/events","query":["limit","cursor","after","before"],"body":false},
  read_file: {"method":"GET","path":"/v1/conversations/{conversation_id}/files/{file}","query":[],"body":false},
  read_health: {"method":"GET","path":"/v1/health","query":["since_seconds"],"body":false},
  read_log: {"method":"GET","path":"/v1/events","query":["after","limit"],"body":false},
  read_messages: {"method":"GET","path":"/v1/conversations/{conversation_id}/messages","query":["limit","before","after","around","branch"],"body":false},
  read_steps: {"method":"GET","path":"/v1/conversations/{conversation_id}/steps","query":["last","covered","abandoned_after","turn_id"],"body":false},
  read_transcript: {"method":"GET","path":"/v1/conversations/{conversation_id}/transcript","query":["format","profile","last_turns","max_tokens","skip","epoch"],"body":false},
  read_usage: {"method":"GET","path":"/v1/usage","query":["limit","cursor","by","conversation_id","since_seconds","start","end"],"body":false},
  readyz: {"method":"GET","path":"/readyz","query":[],"body":false},
  record_output: {"method":"PUT","path":"/v1/conversations/{conversation_id}/calls/{call}/output","query":[],"body":true},
  record_verdicts: {"method":"POST","path":"/v1/conversations/{conversation_id}/verdicts","query":[],"body":true},
  redact: {"method":"POST","path":"/v1/conversations/{conversation_id}/redact","query":[],"body":true},
  release_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/release","query":[],"body":true},
  repair: {"method":"POST","path":"/v1/conversations/{conversation_id}/repair","query":[],"body":true},
  repair_history: {"method":"POST","path":"/v1/repair","query":[],"body":true},
  repair_rejection: {"method":"POST","path":"/v1/conversations/{conversation_id}/rejections","query":[],"body":true},
  report_attempt: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/attempts","query":[],"body":true},
  report_recovery: {"method":"POST","path":"/v1/conversations/{conversation_id}/recoveries","query":[],"body":true},
  report_request: {"method":"POST","path":"/v1/conversations/{conversation_id}/requests","query":[],"body":true},
  rewind: {"method":"POST","path":"/v1/conversations/{conversation_id}/rewind","query":[],"body":true},
  rewind_before: {"method":"POST","path":"/v1/conversations/{conversation_id}/rewind-before","query":[],"body":true},
  search: {"method":"GET","path":"/v1/search","query":["query","owner","prefix","group","limit","cursor","wait_seconds"],"body":false},
  send: {"method":"POST","path":"/v1/conversations/{conversation_id}/inbox","query":[],"body":true},
  settle_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/settle","query":[],"body":true},
  shorten: {"method":"POST","path":"/v1/conversations/{conversation_id}/shorten","query":[],"body":true},
  start_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/start","query":[],"body":true},
  switch: {"method":"POST","path":"/v1/conversations/{conversation_id}/switch","query":[],"body":true},
  sync: {"method":"POST","path":"/v1/conversations/{conversation_id}/sync","query":[],"body":true},
  take_up: {"method":"POST","path":"/v1/conversations/{conversation_id}/take-up","query":[],"body":true},
  update_conversation: {"method":"PATCH","path":"/v1/conversations/{conversation_id}","query":[],"body":true},
  withdraw: {"method":"DELETE","path":"/v1/conversations/{conversation_id}/inbox/{input}","query":[],"body":false},
  withhold: {"method":"POST","path":"/v1/conversations/{conversation_id}/withhold","query":[],"body":true},
} as const;

/** What each event of a feed holds. */
export interface FeedData {
  follow_conversation: components["schemas"]["FeedEvent"];
  follow_stream: unknown;
  follow_tenant: components["schemas"]["LogEvent"];
}

export type ErrorCode =
  | "already_aborted"
  | "already_answered"
  | "already_approved"
  | "already_settled"
  | "already_started"
  | "ambiguous_call"
  | "call_expired"
  | "calls_open"
  | "configuration_error"
  | "conflict"
  | "conversation_exists"
  | "corrupt_log"
  | "forbidden"
  | "idempotency_key_reused"
  | "inbox_full"
  | "internal_error"
  | "invalid_message"
  | "invalid_request"
  | "key_destroyed"
  | "limit_exceeded"
  | "malformed_json"
  | "not_found"
  | "not_in_doubt"
  | "not_in_inbox"
  | "on_hold"
  | "position_lost"
  | "request_timeout"
  | "too_large"
  | "turn_ended"
  | "turn_in_progress"
  | "unauthorized"
  | "unavailable"
  | "unknown_call"
  | "unknown_conversation"
  | "unknown_file"
  | "unknown_input"
  | "unknown_message"
  | "unknown_turn"
  | "unsupported_media_type"
  | "version_conflict";
