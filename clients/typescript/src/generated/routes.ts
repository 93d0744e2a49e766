// Generated from the server's OpenAPI document by `npm run generate`. Do not edit.

import type { components } from "./schema.js";

export const routes = {
  abort_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/abort","query":[],"body":true},
  admin_abort_call: {"method":"POST","path":"/v1/admin/conversations/{conversation_id}/calls/{call}/abort","query":[],"body":true},
  admin_repair: {"method":"POST","path":"/v1/admin/repair","query":[],"body":true},
  append: {"method":"POST","path":"/v1/conversations/{conversation_id}/messages","query":[],"body":true},
  begin_turn: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns","query":[],"body":true},
  check_history: {"method":"POST","path":"/v1/check","query":[],"body":true},
  compact: {"method":"POST","path":"/v1/conversations/{conversation_id}/compact","query":[],"body":true},
  end_turn: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/end","query":[],"body":true},
  erase: {"method":"DELETE","path":"/v1/conversations/{conversation_id}","query":[],"body":false},
  follow_conversation: {"method":"GET","path":"/v1/conversations/{conversation_id}/feed","query":["after"],"body":false},
  follow_tenant: {"method":"GET","path":"/v1/feed","query":["start"],"body":false},
  fork: {"method":"POST","path":"/v1/conversations/{conversation_id}/fork","query":[],"body":true},
  healthz: {"method":"GET","path":"/healthz","query":[],"body":false},
  heartbeat: {"method":"POST","path":"/v1/conversations/{conversation_id}/turns/{turn}/heartbeat","query":[],"body":true},
  list_calls: {"method":"GET","path":"/v1/calls","query":["limit","cursor","state","tool","older_than_seconds","conversation_id"],"body":false},
  list_conversations: {"method":"GET","path":"/v1/conversations","query":["limit","cursor","state","tool","older_than_seconds","prefix"],"body":false},
  metrics: {"method":"GET","path":"/metrics","query":[],"body":false},
  read_call: {"method":"GET","path":"/v1/conversations/{conversation_id}/calls/{call}","query":[],"body":false},
  read_claim: {"method":"GET","path":"/v1/conversations/{conversation_id}/calls/{call}/claim","query":["turn_id"],"body":false},
  read_conversation: {"method":"GET","path":"/v1/conversations/{conversation_id}","query":[],"body":false},
  read_events: {"method":"GET","path":"/v1/conversations/{conversation_id}/events","query":["limit","cursor","after"],"body":false},
  read_health: {"method":"GET","path":"/v1/health","query":["since_seconds"],"body":false},
  read_transcript: {"method":"GET","path":"/v1/conversations/{conversation_id}/transcript","query":["format","profile","last_turns","max_tokens"],"body":false},
  read_usage: {"method":"GET","path":"/v1/usage","query":["limit","cursor","by","conversation_id","since_seconds"],"body":false},
  readyz: {"method":"GET","path":"/readyz","query":[],"body":false},
  record_output: {"method":"PUT","path":"/v1/conversations/{conversation_id}/calls/{call}/output","query":[],"body":true},
  repair: {"method":"POST","path":"/v1/conversations/{conversation_id}/repair","query":[],"body":true},
  repair_history: {"method":"POST","path":"/v1/repair","query":[],"body":true},
  report_attempt: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/attempts","query":[],"body":true},
  report_recovery: {"method":"POST","path":"/v1/conversations/{conversation_id}/recoveries","query":[],"body":true},
  report_request: {"method":"POST","path":"/v1/conversations/{conversation_id}/requests","query":[],"body":true},
  rewind: {"method":"POST","path":"/v1/conversations/{conversation_id}/rewind","query":[],"body":true},
  shorten: {"method":"POST","path":"/v1/conversations/{conversation_id}/shorten","query":[],"body":true},
  start_call: {"method":"POST","path":"/v1/conversations/{conversation_id}/calls/{call}/start","query":[],"body":true},
} as const;

/** What each event of a feed holds. */
export interface FeedData {
  follow_conversation: components["schemas"]["FeedEvent"];
  follow_tenant: components["schemas"]["FeedEvent"];
}

export type ErrorCode =
  | "already_aborted"
  | "already_answered"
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
  | "internal_error"
  | "invalid_message"
  | "invalid_request"
  | "limit_exceeded"
  | "malformed_json"
  | "not_found"
  | "position_lost"
  | "too_large"
  | "turn_ended"
  | "turn_in_progress"
  | "unauthorized"
  | "unavailable"
  | "unknown_call"
  | "unknown_conversation"
  | "unknown_turn"
  | "unsupported_media_type"
  | "version_conflict";
