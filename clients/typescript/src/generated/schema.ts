// Generated from the server's OpenAPI document by `npm run generate`. Do not edit.

export interface paths {
    "/healthz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Healthz
         * @description The process is up.
         */
        get: operations["healthz"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/metrics": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Metrics
         * @description Prometheus metrics, summed over all tenants.
         */
        get: operations["metrics"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/readyz": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Readyz
         * @description The database answers.
         */
        get: operations["readyz"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/admin/conversations/{conversation_id}/calls/{call}/abort": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Admin Abort Call
         * @description Abort one call, even under another turn's live lease.
         */
        post: operations["admin_abort_call"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/admin/repair": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Admin Repair
         * @description Run stale repair on one conversation or on all of the tenant's. A live lease protects its calls at any age.
         */
        post: operations["admin_repair"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/calls": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Calls
         * @description List calls by conversation id, and within a conversation oldest first.
         */
        get: operations["list_calls"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/check": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Check History
         * @description Find the faults of a history. Nothing is stored.
         */
        post: operations["check_history"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Conversations
         * @description List conversations by id.
         */
        get: operations["list_conversations"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Conversation
         * @description Get a conversation's version, times and turn.
         */
        get: operations["read_conversation"];
        put?: never;
        post?: never;
        /**
         * Erase
         * @description Delete a conversation's events, projections and idempotency records. Its id may then be used again.
         */
        delete: operations["erase"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Call
         * @description Get one call, by its key or its provider id.
         */
        get: operations["read_call"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/abort": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Abort Call
         * @description Abort one call. Under a live lease this needs that lease's turn_id, or an admin's key.
         */
        post: operations["abort_call"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/attempts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Report Attempt
         * @description Put one attempt of a tool on record. The call's output, or the time of its next attempt, may commit with it.
         */
        post: operations["report_attempt"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/claim": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Claim
         * @description Get a running call that the turn has claimed or adopted, with the idempotency key that its claim gave.
         */
        get: operations["read_claim"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/output": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        /**
         * Record Output
         * @description Give a call its one output. After an abort it is kept as late, and reaches the model as a notice.
         */
        put: operations["record_output"];
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/start": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Start Call
         * @description Claim a call. One claimant succeeds and may run it; for a waiting call, that is its approval.
         */
        post: operations["start_call"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/compact": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Compact
         * @description Let a summary stand in for all but the last turns, and for any earlier summary. System messages stay.
         */
        post: operations["compact"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Events
         * @description List a conversation's events, oldest first.
         */
        get: operations["read_events"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/feed": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Follow Conversation
         * @description Stream a conversation's events, past and new.
         */
        get: operations["follow_conversation"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/fork": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Fork
         * @description Copy a conversation, up to a version, into a new one. Calls that are open there are aborted in the copy.
         */
        post: operations["fork"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/messages": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Append
         * @description Append messages. They commit together, and the first append creates the conversation.
         */
        post: operations["append"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/recoveries": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Report Recovery
         * @description Put a decision to recover or to escalate on record, so that its count outlives the process.
         */
        post: operations["report_recovery"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/repair": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Repair
         * @description Abort hanging calls: the caller's own at any age, or anyone's that are stale.
         */
        post: operations["repair"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/requests": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Report Request
         * @description Put a request to a provider on record. Its response, claims and the turn's end may commit with it.
         */
        post: operations["report_request"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/rewind": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Rewind
         * @description Take the messages after a version out of the transcript, aborting their open calls.
         */
        post: operations["rewind"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/shorten": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Shorten
         * @description Cut the tool outputs of all but the last turns to a length.
         */
        post: operations["shorten"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/transcript": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Transcript
         * @description Get the history to send to a provider. It is refused while a call has no output.
         */
        get: operations["read_transcript"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/turns": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Begin Turn
         * @description Run stale repair, and take the conversation's lease.
         */
        post: operations["begin_turn"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/turns/{turn}/end": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * End Turn
         * @description Run own-turn repair, and give up the lease. Ending a turn twice is harmless.
         */
        post: operations["end_turn"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/turns/{turn}/heartbeat": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Heartbeat
         * @description Renew a turn's lease. It is refused once the turn has ended, and not merely because it is late.
         */
        post: operations["heartbeat"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/feed": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Follow Tenant
         * @description Stream the events of all the tenant's conversations.
         */
        get: operations["follow_tenant"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/health": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Health
         * @description Get the calls, errors, aborts, retries and latency percentiles of each tool and provider.
         */
        get: operations["read_health"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/repair": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Repair History
         * @description Make a history sendable, and say what was wrong with it. Nothing is stored.
         */
        post: operations["repair_history"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/usage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Usage
         * @description Sum the tokens of the reported requests, by model, conversation or turn.
         */
        get: operations["read_usage"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /** AbortedCall */
        AbortedCall: {
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Resumable */
            resumable: boolean;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /** Turn Id */
            turn_id: string | null;
        };
        /** AppendResult */
        AppendResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Open Calls */
            open_calls: components["schemas"]["Call"][];
            /** Outputs */
            outputs: ("recorded" | "duplicate" | "late")[];
            /** Response Id */
            response_id: string | null;
            /** Version */
            version: number;
        };
        /**
         * Call
         * @description A tool call. `key` is turnlog's name for it; `call_id` is the provider's, and may be empty or reused.
         */
        Call: {
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /** Turn Id */
            turn_id: string | null;
        };
        /** CallPage */
        CallPage: {
            /** Calls */
            calls: components["schemas"]["Call"][];
            /** Next Cursor */
            next_cursor: string | null;
        };
        /** CheckResult */
        CheckResult: {
            /** Findings */
            findings: components["schemas"]["Finding"][];
            /** Format */
            format: string;
            /** Ok */
            ok: boolean;
        };
        /** ConversationInfo */
        ConversationInfo: {
            /**
             * Created At
             * Format: date-time
             */
            created_at: string;
            /** Epoch */
            epoch: number;
            /** Id */
            id: string;
            /** Lease Expires At */
            lease_expires_at: string | null;
            /** Open Calls */
            open_calls: number;
            /** Turn Id */
            turn_id: string | null;
            /**
             * Updated At
             * Format: date-time
             */
            updated_at: string;
            /** Version */
            version: number;
        };
        /** ConversationPage */
        ConversationPage: {
            /** Conversations */
            conversations: components["schemas"]["ConversationInfo"][];
            /** Next Cursor */
            next_cursor: string | null;
        };
        /** EditResult */
        EditResult: {
            /** Epoch */
            epoch: number;
            /** Version */
            version: number;
        };
        /** Event */
        Event: {
            /**
             * At
             * Format: date-time
             */
            at: string;
            /** Data */
            data: {
                [key: string]: unknown;
            };
            /** Type */
            type: string;
            /** Version */
            version: number;
        };
        /** EventPage */
        EventPage: {
            /** Events */
            events: components["schemas"]["Event"][];
            /** Next Cursor */
            next_cursor: string | null;
        };
        /** FeedEvent */
        FeedEvent: {
            /**
             * At
             * Format: date-time
             */
            at: string;
            /** Conversation Id */
            conversation_id: string;
            /** Data */
            data: {
                [key: string]: unknown;
            };
            /** Type */
            type: string;
            /** Version */
            version: number;
        };
        /**
         * Finding
         * @description One fault: where it is in the input, and what a repair does about it.
         */
        Finding: {
            /** Action */
            action: string;
            /** Block */
            block: number | null;
            /**
             * Code
             * @enum {string}
             */
            code: "unanswered_call" | "unfinished_hosted_call" | "duplicate_call" | "orphan_output" | "duplicate_output" | "misplaced_output" | "split_output" | "invalid_output" | "empty_id" | "reused_id" | "mismatched_id" | "illegal_id" | "illegal_name" | "invalid_arguments" | "stranded_reasoning" | "unsigned_reasoning" | "missing_reasoning" | "missing_signature" | "empty_block" | "lone_surrogate" | "misplaced_system" | "missing_turn" | "split_turn" | "refused_field";
            /** Detail */
            detail: string;
            /** Index */
            index: number;
            /**
             * Severity
             * @enum {string}
             */
            severity: "error" | "warning";
        };
        /** Health */
        Health: {
            /** Providers */
            providers: components["schemas"]["HealthRow"][];
            /** Tools */
            tools: components["schemas"]["HealthRow"][];
        };
        /**
         * HealthRow
         * @description One tool or provider. Errors and latencies are those of single attempts.
         */
        HealthRow: {
            /** Aborts */
            aborts: number;
            /** Calls */
            calls: number;
            /** Errors */
            errors: number;
            /** Name */
            name: string;
            /** P50 Seconds */
            p50_seconds: number | null;
            /** P95 Seconds */
            p95_seconds: number | null;
            /** P99 Seconds */
            p99_seconds: number | null;
            /** Retries */
            retries: number;
        };
        /** HeartbeatResult */
        HeartbeatResult: {
            /** Lease Seconds */
            lease_seconds: number;
            /** Turn Id */
            turn_id: string;
        };
        /**
         * Omission
         * @description Something stored that the transcript's format cannot carry.
         */
        Omission: {
            /** Detail */
            detail: string;
            /** Kind */
            kind: string;
            /** Version */
            version: number;
        };
        /** OutputResult */
        OutputResult: {
            /** Key */
            key: string;
            /** Resumable */
            resumable: boolean;
            /**
             * Status
             * @enum {string}
             */
            status: "recorded" | "duplicate" | "late";
            /** Version */
            version: number;
        };
        /** ProbeStatus */
        ProbeStatus: {
            /** Status */
            status: string;
        };
        /**
         * Problem
         * @description `code` is stable. `calls` comes with calls_open, `keys` with ambiguous_call, `version` with version_conflict.
         */
        Problem: {
            /**
             * Calls
             * @default null
             */
            calls?: components["schemas"]["Call"][] | null;
            /** Code */
            code: string;
            /** Detail */
            detail: string;
            /**
             * Keys
             * @default null
             */
            keys?: string[] | null;
            /** Status */
            status: number;
            /** Title */
            title: string;
            /** Type */
            type: string;
            /**
             * Version
             * @default null
             */
            version?: number | null;
        };
        /**
         * Receipt
         * @description Proof of an erasure. It holds nothing of the conversation's content.
         */
        Receipt: {
            /** Actor */
            actor: string;
            /** Conversation Id */
            conversation_id: string;
            /**
             * Erased At
             * Format: date-time
             */
            erased_at: string;
            /** Events */
            events: number;
            /** Receipt Id */
            receipt_id: string;
        };
        /** RepairResult */
        RepairResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Left Open */
            left_open: components["schemas"]["Call"][];
            /** Version */
            version: number;
        };
        /** Report */
        Report: {
            /** Findings */
            findings: components["schemas"]["Finding"][];
            /** Format */
            format: string;
            /** Messages */
            messages: unknown[];
            /** Ok */
            ok: boolean;
        };
        /** ReportResult */
        ReportResult: {
            /**
             * Status
             * @default recorded
             * @enum {string}
             */
            status?: "recorded" | "duplicate" | "late";
            /** Version */
            version: number;
        };
        /** RequestResult */
        RequestResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Open Calls */
            open_calls: components["schemas"]["Call"][];
            /** Outputs */
            outputs: ("recorded" | "duplicate" | "late")[];
            /** Response Id */
            response_id: string | null;
            /** Started */
            started: components["schemas"]["StartedCall"][];
            /** Version */
            version: number;
        };
        /**
         * StartedCall
         * @description A call that this caller alone may run. Pass `idempotency_key` to whatever the tool calls.
         */
        StartedCall: {
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /** Idempotency Key */
            idempotency_key: string;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /** Turn Id */
            turn_id: string | null;
        };
        /**
         * SweepResult
         * @description A repair of many conversations. The lists are capped, and the totals are not.
         */
        SweepResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Aborted Total */
            aborted_total: number;
            /** Dry Run */
            dry_run: boolean;
            /** Failed */
            failed: number;
            /** Left Open */
            left_open: components["schemas"]["Call"][];
            /** Left Open Total */
            left_open_total: number;
            /** Turns Ended */
            turns_ended: number;
        };
        /**
         * TranscriptBody
         * @description A transcript over HTTP. `system` is there only where the format keeps it apart.
         */
        TranscriptBody: {
            /** Epoch */
            epoch: number;
            /** Messages */
            messages: unknown[];
            /** Omitted */
            omitted?: components["schemas"]["Omission"][];
            /** System */
            system?: unknown;
            /** Version */
            version: number;
        };
        /** TurnResult */
        TurnResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Lease Seconds */
            lease_seconds: number;
            /** Open Calls */
            open_calls: components["schemas"]["Call"][];
            /** Turn Id */
            turn_id: string;
            /** Version */
            version: number;
        };
        /**
         * Usage
         * @description Tokens, counted alike for every provider. None is unknown, which is not zero.
         */
        Usage: {
            /** Cache Read Tokens */
            cache_read_tokens?: number | null;
            /** Cache Write Tokens */
            cache_write_tokens?: number | null;
            /** Input Tokens */
            input_tokens?: number | null;
            /** Output Tokens */
            output_tokens?: number | null;
            /** Reasoning Tokens */
            reasoning_tokens?: number | null;
        };
        /** UsagePage */
        UsagePage: {
            /** Next Cursor */
            next_cursor: string | null;
            /** Rows */
            rows: components["schemas"]["UsageRow"][];
        };
        /**
         * UsageRow
         * @description The sum over one group of requests. What the rows are not grouped by is None.
         */
        UsageRow: {
            /** Conversation Id */
            conversation_id: string | null;
            /** Model */
            model: string | null;
            /** Provider */
            provider: string | null;
            /** Requests */
            requests: number;
            /** Turn Id */
            turn_id: string | null;
            /** Unknown Requests */
            unknown_requests: number;
            usage: components["schemas"]["Usage"];
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    healthz: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ProbeStatus"];
                };
            };
        };
    };
    metrics: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
        };
    };
    readyz: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ProbeStatus"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    admin_abort_call: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Never Ran
                     * @description The call's owner knows that the tool did not run.
                     * @default false
                     */
                    never_ran?: boolean;
                    /**
                     * Note
                     * @description Added to the model's text.
                     */
                    note?: string | null;
                    /**
                     * Reason
                     * @enum {string}
                     */
                    reason: "hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments";
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AbortedCall"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    admin_repair: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Conversation Id */
                    conversation_id?: string | null;
                    /**
                     * Dry Run
                     * @default false
                     */
                    dry_run?: boolean;
                    /** Older Than Seconds */
                    older_than_seconds?: number | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SweepResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_calls: {
        parameters: {
            query?: {
                conversation_id?: string;
                cursor?: string;
                limit?: number;
                older_than_seconds?: number;
                state?: "open" | "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
                tool?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CallPage"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    check_history: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Allow Final Call
                     * @description Let the history end in calls, as training data does.
                     * @default false
                     */
                    allow_final_call?: boolean;
                    /**
                     * Format
                     * @description Detected if it is not given.
                     */
                    format?: ("openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock" | "langchain" | "pydantic-ai" | "ai-sdk" | "ai-sdk-ui" | "claude-code") | null;
                    /**
                     * Messages
                     * @description In the provider's own JSON, or a framework's.
                     */
                    messages: unknown[];
                    /** Profile */
                    profile?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CheckResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    list_conversations: {
        parameters: {
            query?: {
                cursor?: string;
                limit?: number;
                older_than_seconds?: number;
                prefix?: string;
                state?: "open" | "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
                tool?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ConversationPage"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_conversation: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ConversationInfo"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    erase: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Receipt"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_call: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    abort_call: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Never Ran
                     * @description The call's owner knows that the tool did not run.
                     * @default false
                     */
                    never_ran?: boolean;
                    /**
                     * Note
                     * @description Added to the model's text.
                     */
                    note?: string | null;
                    /**
                     * Reason
                     * @enum {string}
                     */
                    reason: "hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments";
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AbortedCall"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_attempt: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Attempt
                     * @default 1
                     */
                    attempt?: number;
                    /** Disposition */
                    disposition?: ("never" | "safe" | "exhausted") | null;
                    /**
                     * Effect
                     * @description An event to publish with a successful output.
                     */
                    effect?: string | null;
                    /** Effect Data */
                    effect_data?: unknown;
                    /** Error */
                    error?: string | null;
                    /** Failure */
                    failure?: ("invalid_request" | "unavailable" | "permission_denied" | "timeout" | "execution" | "external" | "resource_limit" | "internal") | null;
                    /**
                     * Outcome
                     * @default ok
                     * @enum {string}
                     */
                    outcome?: "ok" | "error" | "cancelled";
                    /**
                     * Output
                     * @description Unless null, the call's output, to record in the same commit.
                     */
                    output?: unknown;
                    /**
                     * Retry In Seconds
                     * @description The call is not stale before this has passed.
                     */
                    retry_in_seconds?: number | null;
                    /** Seconds */
                    seconds?: number | null;
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ReportResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_claim: {
        parameters: {
            query: {
                turn_id: string;
            };
            header?: never;
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StartedCall"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    record_output: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Is Error
                     * @default false
                     */
                    is_error?: boolean;
                    /**
                     * Output
                     * @description Text, the format's own parts, or any JSON.
                     */
                    output: unknown;
                    /** Response Id */
                    response_id?: string | null;
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["OutputResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    start_call: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The call's key, or its provider id. */
                call: string;
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StartedCall"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    compact: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Expected Version */
                    expected_version?: number | null;
                    /**
                     * Keep Last Turns
                     * @default 1
                     */
                    keep_last_turns?: number;
                    /** Summary */
                    summary: string;
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EditResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_events: {
        parameters: {
            query?: {
                after?: number;
                cursor?: string;
                limit?: number;
            };
            header?: never;
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EventPage"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    follow_conversation: {
        parameters: {
            query?: {
                after?: number;
            };
            header?: {
                /** @description The last id received. The feed goes on after it. */
                "Last-Event-ID"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Events without a name hold a FeedEvent. One named `problem` holds a Problem, and is the last. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    fork: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** At Version */
                    at_version?: number | null;
                    /** Target */
                    target: string;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EditResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    append: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the model's response answers.
                     */
                    based_on?: number | null;
                    /**
                     * Detached
                     * @description Ids of calls that run in the background.
                     * @default []
                     */
                    detached?: string[];
                    /**
                     * Expected Version
                     * @description 0 for a conversation that must be new.
                     */
                    expected_version?: number | null;
                    /**
                     * Expires At
                     * @description When the waiting calls may be aborted.
                     */
                    expires_at?: string | null;
                    /**
                     * Format
                     * @enum {string}
                     */
                    format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                    /**
                     * Messages
                     * @description In the provider's own JSON.
                     */
                    messages: unknown[];
                    /** Response Id */
                    response_id?: string | null;
                    /** Turn Id */
                    turn_id?: string | null;
                    /**
                     * Waiting
                     * @description Ids of calls that a person or a client must act on first.
                     * @default []
                     */
                    waiting?: string[];
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["AppendResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_recovery: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Action
                     * @enum {string}
                     */
                    action: "recover" | "escalate";
                    /** Attempts */
                    attempts: number;
                    /** Reason */
                    reason: string;
                    /** Scenario */
                    scenario: string;
                    /**
                     * Steps
                     * @default []
                     */
                    steps?: string[];
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ReportResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    repair: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Response Ids */
                    response_ids?: string[] | null;
                    /**
                     * Scope
                     * @enum {string}
                     */
                    scope: "own_turn" | "stale";
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RepairResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_request: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Attempt
                     * @description Above 1 for a retry.
                     * @default 1
                     */
                    attempt?: number;
                    /** Based On */
                    based_on?: number | null;
                    /** Cache Read Tokens */
                    cache_read_tokens?: number | null;
                    /** Cache Write Tokens */
                    cache_write_tokens?: number | null;
                    /**
                     * Cut Off
                     * @description Ids of calls that must not run. They are aborted at once.
                     * @default []
                     */
                    cut_off?: string[];
                    /**
                     * Ends Turn
                     * @description End the turn in the same commit.
                     * @default false
                     */
                    ends_turn?: boolean;
                    /** Error */
                    error?: string | null;
                    /** Finish Reason */
                    finish_reason?: string | null;
                    /** Format */
                    format?: ("openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock") | null;
                    /**
                     * Input Tokens
                     * @description The cached ones too. Leave out what is unknown.
                     */
                    input_tokens?: number | null;
                    /**
                     * Messages
                     * @description The response, to append in the same commit.
                     * @default []
                     */
                    messages?: unknown[];
                    /** Model */
                    model: string;
                    /**
                     * Outcome
                     * @default ok
                     * @enum {string}
                     */
                    outcome?: "ok" | "error" | "cancelled";
                    /**
                     * Output Tokens
                     * @description Reasoning too.
                     */
                    output_tokens?: number | null;
                    /**
                     * Partial Text
                     * @description The text that had come when the stream broke.
                     */
                    partial_text?: unknown;
                    /** Provider */
                    provider: string;
                    /** Provider Response Id */
                    provider_response_id?: string | null;
                    /**
                     * Raw Usage
                     * @description The provider's own usage object.
                     */
                    raw_usage?: unknown;
                    /** Reasoning Tokens */
                    reasoning_tokens?: number | null;
                    /** Seconds */
                    seconds?: number | null;
                    /**
                     * Start
                     * @description Ids of calls to claim in the same commit.
                     * @default []
                     */
                    start?: string[];
                    /** Turn Id */
                    turn_id?: string | null;
                    /**
                     * Waiting
                     * @default []
                     */
                    waiting?: string[];
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RequestResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    rewind: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Expected Version */
                    expected_version?: number | null;
                    /** To Version */
                    to_version: number;
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EditResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    shorten: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /** Expected Version */
                    expected_version?: number | null;
                    /**
                     * Keep Last Turns
                     * @default 1
                     */
                    keep_last_turns?: number;
                    /** Max Characters */
                    max_characters: number;
                    /** Turn Id */
                    turn_id?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EditResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_transcript: {
        parameters: {
            query: {
                format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                last_turns?: number;
                max_tokens?: number;
                profile?: string;
            };
            header?: never;
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TranscriptBody"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    begin_turn: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Claims
                     * @description Every tool of this turn claims its call before it runs.
                     * @default false
                     */
                    claims?: boolean;
                    /** Format */
                    format?: ("openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock") | null;
                    /**
                     * Lease Seconds
                     * @default 30
                     */
                    lease_seconds?: number;
                    /**
                     * Messages
                     * @description The turn's first messages, to append in the same commit.
                     * @default []
                     */
                    messages?: unknown[];
                    /**
                     * On Busy
                     * @default reject
                     * @enum {string}
                     */
                    on_busy?: "reject" | "wait" | "interrupt";
                    /**
                     * Resumable For
                     * @default 0
                     */
                    resumable_for?: number;
                    /**
                     * Resume
                     * @description The dead or suspended turn whose open calls this one adopts.
                     */
                    resume?: string | null;
                    /**
                     * Wait Seconds
                     * @description The limit for on_busy=wait.
                     * @default 30
                     */
                    wait_seconds?: number;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TurnResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    end_turn: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
                /** @description The turn's id. */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TurnResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    heartbeat: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description Any printable text, percent-encoded. */
                conversation_id: string;
                /** @description The turn's id. */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": Record<string, never>;
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["HeartbeatResult"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    follow_tenant: {
        parameters: {
            query?: {
                start?: "now" | "beginning";
            };
            header?: {
                /** @description The last id received. The feed goes on after it. */
                "Last-Event-ID"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Events without a name hold a FeedEvent. One named `problem` holds a Problem, and is the last. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_health: {
        parameters: {
            query?: {
                since_seconds?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    repair_history: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": {
                    /**
                     * Allow Final Call
                     * @description Let the history end in calls, as training data does.
                     * @default false
                     */
                    allow_final_call?: boolean;
                    /**
                     * Format
                     * @description Detected if it is not given.
                     */
                    format?: ("openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock" | "langchain" | "pydantic-ai" | "ai-sdk" | "ai-sdk-ui" | "claude-code") | null;
                    /**
                     * Messages
                     * @description In the provider's own JSON, or a framework's.
                     */
                    messages: unknown[];
                    /** Profile */
                    profile?: string | null;
                };
            };
        };
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Report"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
    read_usage: {
        parameters: {
            query?: {
                by?: "model" | "conversation" | "turn";
                conversation_id?: string;
                cursor?: string;
                limit?: number;
                since_seconds?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Refused. Nothing was written. */
            "4XX": {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["UsagePage"];
                };
            };
            /** @description The database is away, or the server is stopping. */
            503: {
                headers: {
                    /** @description Seconds to wait. */
                    "Retry-After"?: number;
                    [name: string]: unknown;
                };
                content: {
                    "application/problem+json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
