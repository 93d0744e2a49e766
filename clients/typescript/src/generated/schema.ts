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
         * @description The database answers, and takes writes.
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
         * @description List conversations by id, by their last message, or by how long they have waited for a worker.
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
         * @description Delete all that is stored of a conversation, and of its children that have no owner of their own.
         */
        delete: operations["erase"];
        options?: never;
        head?: never;
        /**
         * Update Conversation
         * @description Set a conversation's owner, title, metadata, parent or expiry. It is created if it is new.
         */
        patch: operations["update_conversation"];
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
    "/v1/conversations/{conversation_id}/calls/{call}/approve": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Approve
         * @description Record that a waiting call may run. A worker of its agent then runs it. It may be a sub-agent's call.
         */
        post: operations["approve"];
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
    "/v1/conversations/{conversation_id}/calls/{call}/children": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Call Child
         * @description Make a conversation this call's sub-agent. It stops if the call is aborted. Sending it again is harmless.
         */
        post: operations["call_child"];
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
    "/v1/conversations/{conversation_id}/calls/{call}/decision": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Decision
         * @description Get the call that a decision under this name would be for: the conversation's own, or a sub-agent's.
         */
        get: operations["read_decision"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/deny": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Deny
         * @description Abort a waiting call as denied. A worker of its agent then goes on without it. It may be a sub-agent's call.
         */
        post: operations["deny"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/heartbeat": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Call Heartbeat
         * @description Renew a job's lease. It is refused once the call has closed, or another worker has claimed it.
         */
        post: operations["call_heartbeat"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/leave": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Leave Job
         * @description End a job's lease now, with no output, so that a retry need not wait for it to run out.
         */
        post: operations["leave_job"];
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
    "/v1/conversations/{conversation_id}/calls/{call}/release": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Release Call
         * @description Give a claim back. The call then waits for a person or a client, and can be claimed again.
         */
        post: operations["release_call"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/calls/{call}/settle": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Settle Call
         * @description Record whether an aborted call's tool had run. The abort stays, and the model gets a notice, in forks too.
         */
        post: operations["settle_call"];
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
    "/v1/conversations/{conversation_id}/cancel": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Cancel
         * @description Stop the conversation's turn, and those of its children. Forks go on. The inbox waits for the next input.
         */
        post: operations["cancel"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/chunks": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Chunks
         * @description Get the next chunks of the live, coming or last turn, or those that follow `after`, without waiting.
         */
        get: operations["read_chunks"];
        put?: never;
        post?: never;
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
    "/v1/conversations/{conversation_id}/doubts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Find Doubts
         * @description List these tools' unsettled calls, and those that stale repair would abort as unknown. Nothing changes.
         */
        post: operations["find_doubts"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/draft": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Draft
         * @description Get what has been streamed of the response under way, and is in no message yet.
         */
        get: operations["read_draft"];
        put?: never;
        post?: never;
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
         * @description List a conversation's events, oldest first. A page also ends once it has passed 4 MiB.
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
    "/v1/conversations/{conversation_id}/files/{file}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read File
         * @description Get the bytes of a `file` part, by its id.
         */
        get: operations["read_file"];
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
    "/v1/conversations/{conversation_id}/hold": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Hold
         * @description Keep a conversation and its children from being erased, redacted or purged. It is safe to repeat.
         */
        post: operations["hold"];
        /**
         * Lift Hold
         * @description Lift a conversation's hold, and overwrite the withheld messages that it has kept. It is safe to repeat.
         */
        delete: operations["lift_hold"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/import": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Import History
         * @description Repair a history, and store it as a new conversation with its owner and its dates. It is safe to repeat.
         */
        post: operations["import_history"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/inbox": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Inbox
         * @description List what was sent, and has not been taken up.
         */
        get: operations["list_inbox"];
        put?: never;
        /**
         * Send
         * @description Store input, and ask an agent for an answer. It never waits for a turn.
         */
        post: operations["send"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/inbox/{input}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * Withdraw
         * @description Take an input back, unless a turn has taken it up. No model gets it, and its text stays in the log.
         */
        delete: operations["withdraw"];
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
        /**
         * Read Messages
         * @description Get a page of messages for people, the newest by default. Open calls do not hold it up.
         */
        get: operations["read_messages"];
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
    "/v1/conversations/{conversation_id}/messages/{message}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        /**
         * Annotate
         * @description Keep metadata with a message, such as feedback. No provider sees it, and a live turn does not hold it up.
         */
        patch: operations["annotate"];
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
    "/v1/conversations/{conversation_id}/redact": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Redact
         * @description Overwrite texts wherever they are stored, in forks and children too. It is safe to repeat.
         *
         *     It keeps no idempotency record, since that would hold a digest of the texts.
         */
        post: operations["redact"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/rejections": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Repair Rejection
         * @description Set aside the part of the history that a provider's refusal names or describes. Any other changes nothing.
         */
        post: operations["repair_rejection"];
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
         * @description Make the transcript what it was at a version, and abort the open calls that this takes out of it.
         */
        post: operations["rewind"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/rewind-before": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Rewind Before
         * @description Go back to just before a message, to edit or regenerate it. What is appended next becomes its sibling.
         */
        post: operations["rewind_before"];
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
    "/v1/conversations/{conversation_id}/steps": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Steps
         * @description Get the last steps, with their messages as stored and each call's state. It works while calls are open.
         */
        get: operations["read_steps"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/stream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Follow Stream
         * @description Stream the chunks of the live, coming or last turn, until that turn ends. Last-Event-ID overrides `after`.
         */
        get: operations["follow_stream"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/switch": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Switch
         * @description Make a message's branch the live one, as it was when it was last live.
         */
        post: operations["switch"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/sync": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Sync
         * @description Store what is new in a list, once, and get the transcript, with what the list had lost.
         *
         *     A list takes away only what its caller has read. Sending it again changes nothing, so it needs no
         *     idempotency key.
         */
        post: operations["sync"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/take-up": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Take Up
         * @description Begin the turn that an agent owes next: resume one that died, or append the inbox's first input.
         */
        post: operations["take_up"];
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
    "/v1/conversations/{conversation_id}/turns/{turn}/give-up": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Give Up
         * @description End an agent's turn, and put on record that it has no answer and is not tried again.
         */
        post: operations["give_up"];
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
    "/v1/conversations/{conversation_id}/turns/{turn}/leave": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Leave Turn
         * @description Give up the lease at once, and leave the turn's calls open, so that another turn can resume it.
         */
        post: operations["leave_turn"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/turns/{turn}/stream": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Publish
         * @description Add chunks to a turn's stream.
         */
        post: operations["publish"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/verdicts": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Record Verdicts
         * @description Store what reconcilers said of calls in doubt. A stale call is repaired with it, and an aborted one settled.
         */
        post: operations["record_verdicts"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/waiting-calls": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * List Waiting Calls
         * @description List the first 1,000 calls that wait for a person or a client: its own, and its sub-agents' at any depth.
         */
        get: operations["list_waiting_calls"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/conversations/{conversation_id}/withhold": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Withhold
         * @description Take messages out of the transcript, or put others in their place, as a guardrail or a filter does.
         */
        post: operations["withhold"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/events": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Read Log
         * @description List the events of all the tenant's conversations, in the order of their positions. An empty page is the end.
         */
        get: operations["read_log"];
        put?: never;
        post?: never;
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
    "/v1/heartbeats": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Heartbeats
         * @description Say of many leases whether they stand, and renew those that have used a fifth of their time.
         */
        post: operations["heartbeats"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/owners/{owner}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        post?: never;
        /**
         * Erase Owner
         * @description Erase an owner's conversations, and what other people's forks copied of them. It is safe to repeat.
         */
        delete: operations["erase_owner"];
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/v1/owners/{owner}/export": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Export Owner
         * @description Get the next piece of a file with all that is stored of an owner, which `turnlog import` takes back.
         */
        get: operations["export_owner"];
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
    "/v1/search": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Search
         * @description Find messages and titles by their words, newest first. A tenant's first search begins its index.
         */
        get: operations["search"];
        put?: never;
        post?: never;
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
         * @description Sum the tokens of the reported requests, by model, conversation, turn, or owner and model.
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
            /**
             * Approved
             * @default false
             */
            approved?: boolean;
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Children */
            children?: string[];
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /**
             * Idempotency Key
             * @default
             */
            idempotency_key?: string;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Namespace */
            namespace?: string | null;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Resumable */
            resumable: boolean;
            /** Settled */
            settled?: ("ran" | "not_run") | null;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /**
             * Tenant
             * @default
             */
            tenant?: string;
            /** Turn Id */
            turn_id: string | null;
        };
        /** AnnotationResult */
        AnnotationResult: {
            /** Message Id */
            message_id: string;
            /** Metadata */
            metadata: {
                [key: string]: unknown;
            };
            /** Version */
            version: number;
        };
        /** AppendResult */
        AppendResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Detached */
            detached?: components["schemas"]["Call"][];
            /** Message Ids */
            message_ids?: string[];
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
            /**
             * Approved
             * @default false
             */
            approved?: boolean;
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Children */
            children?: string[];
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /**
             * Idempotency Key
             * @default
             */
            idempotency_key?: string;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Namespace */
            namespace?: string | null;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Settled */
            settled?: ("ran" | "not_run") | null;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /**
             * Tenant
             * @default
             */
            tenant?: string;
            /** Turn Id */
            turn_id: string | null;
        };
        /** CallHeartbeatResult */
        CallHeartbeatResult: {
            /** Key */
            key: string;
            /** Lease Seconds */
            lease_seconds: number;
        };
        /** CallPage */
        CallPage: {
            /** Calls */
            calls: components["schemas"]["Call"][];
            /** Next Cursor */
            next_cursor: string | null;
        };
        /** CancelResult */
        CancelResult: {
            /** Children */
            children: string[];
            /** Turn Id */
            turn_id: string | null;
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
        /** Chunk */
        Chunk: {
            /** Data */
            data: unknown;
            /** Id */
            id: string;
        };
        /** ChunkPage */
        ChunkPage: {
            /** After */
            after: string | null;
            /** Chunks */
            chunks: components["schemas"]["Chunk"][];
            /** Ended */
            ended: boolean;
        };
        /** Citation */
        Citation: {
            /** Text */
            text?: string | null;
            /** Title */
            title?: string | null;
            /** Url */
            url?: string | null;
        };
        /** Closing */
        Closing: {
            /**
             * Outcome
             * @enum {string}
             */
            outcome: "not_run" | "unknown";
            /**
             * Reason
             * @enum {string}
             */
            reason: "hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments";
        };
        /** ConversationInfo */
        ConversationInfo: {
            /** Agent */
            agent?: string | null;
            /** Answer Due At */
            answer_due_at?: string | null;
            /**
             * Created At
             * Format: date-time
             */
            created_at: string;
            /**
             * Deaths
             * @default 0
             */
            deaths?: number;
            /** Epoch */
            epoch: number;
            /** Expires At */
            expires_at?: string | null;
            /** Given Up At */
            given_up_at?: string | null;
            hold?: components["schemas"]["Hold"] | null;
            /** Id */
            id: string;
            /**
             * Inbox
             * @default 0
             */
            inbox?: number;
            /** Last Message At */
            last_message_at?: string | null;
            /** Lease Expires At */
            lease_expires_at: string | null;
            /** Metadata */
            metadata?: {
                [key: string]: unknown;
            };
            /** Open Calls */
            open_calls: number;
            /** Owner */
            owner?: string | null;
            /** Parent */
            parent?: string | null;
            /**
             * Stopped
             * @default false
             */
            stopped?: boolean;
            /** Title */
            title?: string | null;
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
            /** Left Behind */
            left_behind?: components["schemas"]["LeftCall"][];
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
        /**
         * ExportPage
         * @description The next piece of one file. The file is whole only once a page has no cursor.
         */
        ExportPage: {
            /** Conversation Ids */
            conversation_ids: string[];
            /** Conversations */
            conversations: number;
            /** Next Cursor */
            next_cursor: string | null;
            /** Text */
            text: string;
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
         * FilePart
         * @description An attachment, without its bytes. It has an `id` if turnlog holds it, and else a `url` or a `reference`.
         */
        FilePart: {
            /** Id */
            id?: string | null;
            /** Media Type */
            media_type: string;
            /** Name */
            name?: string | null;
            /** Reference */
            reference?: string | null;
            /** Size */
            size?: number | null;
            /** Text */
            text?: string | null;
            /**
             * Type
             * @default file
             * @constant
             */
            type?: "file";
            /** Url */
            url?: string | null;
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
            code: "unanswered_call" | "unfinished_hosted_call" | "duplicate_call" | "orphan_output" | "duplicate_output" | "misplaced_output" | "split_output" | "invalid_output" | "empty_id" | "reused_id" | "mismatched_id" | "illegal_id" | "illegal_name" | "invalid_arguments" | "stranded_reasoning" | "unsigned_reasoning" | "missing_reasoning" | "missing_signature" | "empty_block" | "lone_surrogate" | "misplaced_system" | "missing_turn" | "split_turn" | "refused_field" | "over_limit" | "invalid_media" | "declined_block" | "stranded_reference" | "misplaced_compaction" | "unacknowledged_check" | "final_model_turn" | "rejected" | "broken_link";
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
        /**
         * FormBody
         * @description An input, a response with its calls and outputs, an output that stands apart, or a summary.
         */
        FormBody: {
            /** Calls */
            calls: components["schemas"]["Slot"][];
            /** Label */
            label: string | null;
            /** Messages */
            messages: components["schemas"]["StoredBody"][];
            /** Outputs */
            outputs: components["schemas"]["OutputBody"][];
            /**
             * Role
             * @enum {string}
             */
            role: "system" | "user" | "model" | "output" | "summary";
            /** Text */
            text: string | null;
            /** Unbound */
            unbound: boolean;
            /** Version */
            version: number;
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
            /**
             * Cancelled
             * @default false
             */
            cancelled?: boolean;
            /** Lease Seconds */
            lease_seconds: number;
            /** Turn Id */
            turn_id: string;
        };
        /** HeartbeatsResult */
        HeartbeatsResult: {
            /** Statuses */
            statuses: ("live" | "cancelled" | "ended")[];
        };
        /** Hold */
        Hold: {
            /** Actor */
            actor: string;
            /**
             * Placed At
             * Format: date-time
             */
            placed_at: string;
            /** Reason */
            reason: string;
        };
        /**
         * ImportResult
         * @description `present` means that the history was there already, and `updated` that it was, but lacked the fields `added`.
         */
        ImportResult: {
            /** Added */
            added?: string[];
            /** Not Taken */
            not_taken?: string[];
            /** Repairs */
            repairs?: string[];
            /**
             * Status
             * @enum {string}
             */
            status: "imported" | "repaired" | "present" | "updated";
            /** Version */
            version: number;
        };
        /** Inbox */
        Inbox: {
            /** Inputs */
            inputs: components["schemas"]["WaitingInput"][];
        };
        /**
         * LeftCall
         * @description A finished call that has left the transcript.
         */
        LeftCall: {
            /**
             * Approved
             * @default false
             */
            approved?: boolean;
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Children */
            children?: string[];
            /** Closed At */
            closed_at: string | null;
            /** Conversation Id */
            conversation_id: string;
            /** Expires At */
            expires_at: string | null;
            /**
             * Idempotency Key
             * @default
             */
            idempotency_key?: string;
            /** Is Act */
            is_act: boolean;
            /**
             * Issued At
             * Format: date-time
             */
            issued_at: string;
            /** Key */
            key: string;
            /** Name */
            name: string;
            /** Namespace */
            namespace?: string | null;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Settled */
            settled?: ("ran" | "not_run") | null;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /**
             * Tenant
             * @default
             */
            tenant?: string;
            /** Turn Id */
            turn_id: string | null;
        };
        /**
         * LogEvent
         * @description An event at its place in the notification log.
         */
        LogEvent: {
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
            /** Position */
            position: number;
            /** Type */
            type: string;
            /** Version */
            version: number;
        };
        /**
         * LoggedCall
         * @description A call as it is now, with what the repair scopes let the reader do to it.
         */
        LoggedCall: {
            /** Call Id */
            call_id: string;
            /** Claimed */
            claimed: boolean;
            /** Has Result */
            has_result: boolean;
            if_left_behind: components["schemas"]["Closing"] | null;
            if_passed_over: components["schemas"]["Closing"] | null;
            /** Issued In */
            issued_in: string | null;
            /** Key */
            key: string;
            /** Kind */
            kind: string;
            /** Message Version */
            message_version: number;
            /** Name */
            name: string;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Settled */
            settled: ("ran" | "not_run") | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
        };
        /** LogPage */
        LogPage: {
            /** Events */
            events: components["schemas"]["LogEvent"][];
            /** Position */
            position: number;
        };
        /** MessagePage */
        MessagePage: {
            /** Continuations */
            continuations?: string[];
            /** Epoch */
            epoch: number;
            /** Has Newer */
            has_newer: boolean;
            /** Has Older */
            has_older: boolean;
            /**
             * Is Live
             * @default true
             */
            is_live?: boolean;
            /** Messages */
            messages: components["schemas"]["ShownMessage"][];
            /** Version */
            version: number;
            /** Waiting */
            waiting?: components["schemas"]["WaitingInput"][];
        };
        /**
         * NoticePart
         * @description Word of something that happened to the conversation. Neither the user nor the model said it.
         */
        NoticePart: {
            /** Text */
            text: string;
            /**
             * Type
             * @default notice
             * @constant
             */
            type?: "notice";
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
        /**
         * OtherPart
         * @description Something that is none of the other parts, such as a list of tools or a block of a new kind.
         */
        OtherPart: {
            /** Json */
            json: string;
            /** Kind */
            kind: string;
            /**
             * Type
             * @default other
             * @constant
             */
            type?: "other";
        };
        /** OutputBody */
        OutputBody: {
            /** Built */
            built: boolean;
            call: components["schemas"]["Slot"];
            /** Is Error */
            is_error: boolean;
            /** Max Characters */
            max_characters: number | null;
            stored: components["schemas"]["StoredBody"];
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
        /**
         * OwnerReceipt
         * @description Proof that a person's conversations were erased. Each has a receipt of its own.
         */
        OwnerReceipt: {
            /** Conversations */
            conversations: number;
            /** Events */
            events: number;
            /**
             * Forks
             * @default 0
             */
            forks?: number;
            /** Receipts */
            receipts: components["schemas"]["Receipt"][];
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
        /** Published */
        Published: {
            /** Chunks */
            chunks: number;
        };
        /**
         * ReasoningPart
         * @description The model's reasoning, or a summary of it. The text is empty where the provider encrypted it.
         */
        ReasoningPart: {
            /** Text */
            text: string;
            /**
             * Type
             * @default reasoning
             * @constant
             */
            type?: "reasoning";
        };
        /**
         * Receipt
         * @description Proof of an erasure. It holds nothing of the conversation's content.
         */
        Receipt: {
            /** Actor */
            actor: string;
            /**
             * Children
             * @default 0
             */
            children?: number;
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
        /**
         * RedactionReceipt
         * @description Proof of a redaction. It holds nothing of the texts.
         */
        RedactionReceipt: {
            /** Actor */
            actor: string;
            /** Conversation Id */
            conversation_id: string;
            /** Conversations */
            conversations: number;
            /** Events */
            events: number;
            /** Left In */
            left_in?: string[];
            /** Receipt Id */
            receipt_id: string;
            /**
             * Redacted At
             * Format: date-time
             */
            redacted_at: string;
            /** Running */
            running?: components["schemas"]["Call"][];
        };
        /** RejectionResult */
        RejectionResult: {
            /** Changed */
            changed: boolean;
            /** Changes */
            changes: components["schemas"]["SetAside"][];
            /** Detail */
            detail: string;
            /** Epoch */
            epoch: number;
            /** Version */
            version: number;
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
            /** Rejection Note */
            rejection_note?: string | null;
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
            /** Detached */
            detached?: components["schemas"]["Call"][];
            /** Message Ids */
            message_ids?: string[];
            /** Open Calls */
            open_calls: components["schemas"]["Call"][];
            /** Outputs */
            outputs: ("recorded" | "duplicate" | "late")[];
            /** Response Id */
            response_id: string | null;
            /** Started */
            started: components["schemas"]["StartedCall"][];
            /**
             * Unread
             * @default false
             */
            unread?: boolean;
            /** Version */
            version: number;
        };
        /** ResponseDraft */
        ResponseDraft: {
            /** After */
            after: string;
            /** Owner */
            owner: string | null;
            /** Parts */
            parts: (components["schemas"]["TextPart"] | components["schemas"]["ReasoningPart"])[];
            /** Restarts */
            restarts: boolean;
            /**
             * Status
             * @enum {string}
             */
            status: "answering" | "stopping" | "due" | "overdue" | "waiting" | "stopped" | "given_up" | "idle";
            /** Version */
            version: number;
        };
        /** SearchHit */
        SearchHit: {
            /** Conversation Id */
            conversation_id: string;
            /**
             * Created At
             * Format: date-time
             */
            created_at: string;
            /** Message Id */
            message_id: string | null;
            /** Owner */
            owner: string | null;
            /** Role */
            role: ("user" | "assistant" | "system" | "tool") | null;
            /** Snippet */
            snippet: string;
            /** Title */
            title: string | null;
            /** Version */
            version?: number | null;
        };
        /** SearchPage */
        SearchPage: {
            /** Behind */
            behind: boolean;
            /** Hits */
            hits: components["schemas"]["SearchHit"][];
            /** Next Cursor */
            next_cursor: string | null;
        };
        /** SendResult */
        SendResult: {
            /** Aborted */
            aborted: components["schemas"]["Call"][];
            /** Id */
            id: string;
            /** Message Ids */
            message_ids: string[];
            /** Queued */
            queued: boolean;
            /** Version */
            version: number;
        };
        /**
         * SetAside
         * @description One change to what a provider is sent. The log keeps the original, in the event with this version.
         */
        SetAside: {
            /** Detail */
            detail: string;
            /** Kind */
            kind: string;
            /** Version */
            version: number;
        };
        /**
         * ShownMessage
         * @description A message for people. The outputs of its calls are in its `tool_call` parts.
         */
        ShownMessage: {
            /** Client Id */
            client_id?: string | null;
            /**
             * Created At
             * Format: date-time
             */
            created_at: string;
            /** Id */
            id: string;
            /** Metadata */
            metadata: {
                [key: string]: unknown;
            };
            /** Partial */
            partial: boolean;
            /** Parts */
            parts: (components["schemas"]["TextPart"] | components["schemas"]["ReasoningPart"] | components["schemas"]["FilePart"] | components["schemas"]["ToolCallPart"] | components["schemas"]["NoticePart"] | components["schemas"]["OtherPart"])[];
            /**
             * Role
             * @enum {string}
             */
            role: "user" | "assistant" | "system" | "tool";
            /** Siblings */
            siblings: string[];
            /** Turn Id */
            turn_id: string | null;
            /** Version */
            version: number;
        };
        /**
         * Slot
         * @description A call, as the `position`-th of the message stored at `message_version`.
         */
        Slot: {
            /** Call Id */
            call_id: string;
            /**
             * Detached
             * @default false
             */
            detached?: boolean;
            /**
             * Dropped
             * @default false
             */
            dropped?: boolean;
            /** Echo */
            echo: string | null;
            /** Format */
            format: string;
            /**
             * Hosted
             * @default false
             */
            hosted?: boolean;
            /** Key */
            key: string;
            /** Kind */
            kind: string;
            /** Message Version */
            message_version: number;
            /** Name */
            name: string;
            /** Position */
            position: number;
        };
        /**
         * StartedCall
         * @description A call that this caller alone may run. Pass `idempotency_key` to whatever the tool calls.
         */
        StartedCall: {
            /**
             * Approved
             * @default false
             */
            approved?: boolean;
            /** Arguments */
            arguments: string | null;
            /** Call Id */
            call_id: string;
            /** Children */
            children?: string[];
            /** Claim Id */
            claim_id?: string | null;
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
            /** Namespace */
            namespace?: string | null;
            /** Outcome */
            outcome: ("not_run" | "unknown") | null;
            /** Reason */
            reason: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Response Id */
            response_id: string;
            /** Settled */
            settled?: ("ran" | "not_run") | null;
            /** Started At */
            started_at: string | null;
            /**
             * State
             * @enum {string}
             */
            state: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /**
             * Tenant
             * @default
             */
            tenant?: string;
            /** Turn Id */
            turn_id: string | null;
        };
        /** StepBody */
        StepBody: {
            /** Calls */
            calls: components["schemas"]["Slot"][];
            /** Earlier */
            earlier: components["schemas"]["FormBody"][];
            facts: components["schemas"]["StepFacts"];
            /** Label */
            label: string | null;
            /** Messages */
            messages: components["schemas"]["StoredBody"][];
            /** Outputs */
            outputs: components["schemas"]["OutputBody"][];
            /**
             * Role
             * @enum {string}
             */
            role: "system" | "user" | "model" | "output" | "summary";
            /** Text */
            text: string | null;
            /** Unbound */
            unbound: boolean;
            /** Version */
            version: number;
        };
        /** StepFacts */
        StepFacts: {
            /**
             * Note
             * @default false
             */
            note?: boolean;
            /**
             * Notice
             * @default false
             */
            notice?: boolean;
            /**
             * Order
             * @default []
             */
            order?: number[];
            /**
             * Partial
             * @default false
             */
            partial?: boolean;
            /**
             * Shown
             * @default true
             */
            shown?: boolean;
            /** Superseded In */
            superseded_in?: string | null;
            /** Turn Id */
            turn_id?: string | null;
        };
        /** StepPageBody */
        StepPageBody: {
            /** Abandoned */
            abandoned: components["schemas"]["StepBody"][][];
            /** Calls */
            calls?: components["schemas"]["LoggedCall"][];
            /** Cancelled */
            cancelled?: string[];
            /**
             * Epoch
             * @default 0
             */
            epoch?: number;
            /**
             * Erased Version
             * @default 0
             */
            erased_version?: number;
            /**
             * Erasures
             * @default 0
             */
            erasures?: number;
            /**
             * Has Messages
             * @default false
             */
            has_messages?: boolean;
            /**
             * Last Death
             * @default 0
             */
            last_death?: number;
            /**
             * Last Rewind
             * @default 0
             */
            last_rewind?: number;
            /** Lengths */
            lengths?: {
                [key: string]: number;
            };
            /** Overwritten */
            overwritten?: {
                [key: string]: number;
            };
            /** Protected */
            protected?: {
                [key: string]: number;
            };
            /**
             * Reach
             * @default branch
             * @enum {string}
             */
            reach?: "end" | "transcript" | "branch";
            /**
             * Redacted Turns
             * @default 0
             */
            redacted_turns?: number;
            /** Replacements */
            replacements?: {
                [key: string]: string[];
            };
            /** Steps */
            steps: components["schemas"]["StepBody"][];
            /** Turn Id */
            turn_id?: string | null;
            /**
             * Version
             * @default 0
             */
            version?: number;
        };
        /** StoredBody */
        StoredBody: {
            /** Format */
            format: string;
            /** Joins */
            joins: boolean;
            /** Message */
            message: unknown;
            /** Verbatim */
            verbatim: boolean;
            /** Version */
            version: number;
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
        /** TakenUp */
        TakenUp: {
            turn: components["schemas"]["TurnResult"] | null;
        };
        /** TextPart */
        TextPart: {
            /** Citations */
            citations?: components["schemas"]["Citation"][];
            /** Text */
            text: string;
            /**
             * Type
             * @default text
             * @constant
             */
            type?: "text";
        };
        /**
         * ToolCallPart
         * @description A call, with its output once it has one.
         */
        ToolCallPart: {
            /**
             * Approved
             * @default false
             */
            approved?: boolean;
            /** Arguments */
            arguments?: string | null;
            /**
             * Call Id
             * @default
             */
            call_id?: string;
            /** Files */
            files?: components["schemas"]["FilePart"][];
            /**
             * Hosted
             * @default false
             */
            hosted?: boolean;
            /**
             * Is Error
             * @default false
             */
            is_error?: boolean;
            /** Key */
            key?: string | null;
            /**
             * Name
             * @default
             */
            name?: string;
            /** Outcome */
            outcome?: ("not_run" | "unknown") | null;
            /** Output */
            output?: string | null;
            /** Reason */
            reason?: ("hanging" | "replaced" | "cancelled" | "stopped" | "denied" | "expired" | "budget_exceeded" | "invalid_arguments") | null;
            /** Settled */
            settled?: ("ran" | "not_run") | null;
            /**
             * State
             * @default issued
             * @enum {string}
             */
            state?: "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
            /**
             * Type
             * @default tool_call
             * @constant
             */
            type?: "tool_call";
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
            /** Context */
            context?: unknown;
            /**
             * Had Ended
             * @default false
             */
            had_ended?: boolean;
            /** Lease Seconds */
            lease_seconds: number;
            /** Open Calls */
            open_calls: components["schemas"]["Call"][];
            /** Previous Turn Id */
            previous_turn_id?: string | null;
            /** Resumes */
            resumes?: string | null;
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
            /** Owner */
            owner?: string | null;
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
        /**
         * WaitingInput
         * @description What was sent, and has not been taken up.
         */
        WaitingInput: {
            /** Agent */
            agent: string | null;
            /** Client Id */
            client_id?: string | null;
            /** Id */
            id: string;
            /** Parts */
            parts: (components["schemas"]["TextPart"] | components["schemas"]["ReasoningPart"] | components["schemas"]["FilePart"] | components["schemas"]["ToolCallPart"] | components["schemas"]["NoticePart"] | components["schemas"]["OtherPart"])[];
            /**
             * Sent At
             * Format: date-time
             */
            sent_at: string;
        };
        /** WithdrawResult */
        WithdrawResult: {
            /** Id */
            id: string;
            /** Version */
            version: number;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_3
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "reason": "cancelled"
                 *     }
                 */
                "application/json": {
                    /**
                     * Claim Id
                     * @description What the claim gave. It shows who owns a call with no turn.
                     */
                    claim_id?: string | null;
                    /**
                     * May Have Run
                     * @description The tool may have run, though nobody claimed the call.
                     * @default false
                     */
                    may_have_run?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "dry_run": true
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                outcome?: "not_run" | "unknown";
                state?: "open" | "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
                tool?: string;
                unsettled?: boolean;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["CallPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "Where is order A1?"
                 *         },
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_1",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A1\"}"
                 *               }
                 *             }
                 *           ]
                 *         },
                 *         {
                 *           "role": "user",
                 *           "content": "Hello?"
                 *         }
                 *       ]
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                agent?: string;
                cursor?: string;
                given_up?: boolean;
                limit?: number;
                metadata?: string;
                needs_answer?: boolean;
                older_than_seconds?: number;
                on_hold?: boolean;
                order?: "id" | "recent";
                owner?: string;
                parent?: string;
                prefix?: string;
                state?: "open" | "issued" | "running" | "waiting" | "detached" | "answered" | "aborted";
                tool?: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ConversationPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example-synced
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    update_conversation: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "owner": "example-customer",
                 *       "title": "Late orders"
                 *     }
                 */
                "application/json": {
                    /**
                     * Expires At
                     * @description When the reaper is to erase it. Only for an admin's key.
                     */
                    expires_at?: string | "" | null;
                    /**
                     * Metadata
                     * @description Merged key by key. A null removes its key.
                     */
                    metadata?: {
                        [key: string]: unknown;
                    } | null;
                    /**
                     * Owner
                     * @description Whose conversation it is, such as a user's id.
                     */
                    owner?: string | null;
                    /**
                     * Parent
                     * @description The conversation that this one works for.
                     */
                    parent?: string | null;
                    /** Title */
                    title?: string | null;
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
                    "application/json": components["schemas"]["ConversationInfo"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_2
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "reason": "cancelled",
                 *       "may_have_run": true
                 *     }
                 */
                "application/json": {
                    /**
                     * Claim Id
                     * @description What the claim gave. It shows who owns a call with no turn.
                     */
                    claim_id?: string | null;
                    /**
                     * May Have Run
                     * @description The tool may have run, though nobody claimed the call.
                     * @default false
                     */
                    may_have_run?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
    approve: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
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
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_4
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "turn_id": "TURN_ID",
                 *       "outcome": "error",
                 *       "error": "The warehouse did not answer."
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    call_child: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_4
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "turn_id": "TURN_ID",
                 *       "child": "example-sub-agent"
                 *     }
                 */
                "application/json": {
                    /**
                     * Child
                     * @description The id of the sub-agent's conversation. It is created if it is new.
                     */
                    child: string;
                    /** Turn Id */
                    turn_id: string;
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
                    "application/json": components["schemas"]["ConversationInfo"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @example TURN_ID */
                turn_id: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_4
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    read_decision: {
        parameters: {
            query?: never;
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    deny: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_0
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "note": "That is another customer's order."
                 *     }
                 */
                "application/json": {
                    /**
                     * Note
                     * @description Added to the model's text.
                     */
                    note?: string | null;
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
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    call_heartbeat: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
                "application/json": {
                    /**
                     * Claim Id
                     * @description What the claim gave. Without it, whoever holds the call is meant.
                     */
                    claim_id?: string | null;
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
                    "application/json": components["schemas"]["CallHeartbeatResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    leave_job: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "claim_id": "CLAIM_ID",
                 *       "resumable": true
                 *     }
                 */
                "application/json": {
                    /**
                     * Claim Id
                     * @description What the claim gave.
                     */
                    claim_id: string;
                    /**
                     * Resumable
                     * @description Another worker may claim the call. Else it is repaired at once.
                     * @default true
                     */
                    resumable?: boolean;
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
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "output": "It ships today."
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    release_call: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_4
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "turn_id": "TURN_ID"
                 *     }
                 */
                "application/json": {
                    /**
                     * Claim Id
                     * @description What the claim gave. Needed if it was made with no turn.
                     */
                    claim_id?: string | null;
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
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    settle_call: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_2
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "ran": false
                 *     }
                 */
                "application/json": {
                    /**
                     * Correct
                     * @description This answer takes the place of an earlier, wrong one.
                     * @default false
                     */
                    correct?: boolean;
                    /**
                     * Note
                     * @description For the record. No model reads it.
                     */
                    note?: string | null;
                    /**
                     * Output
                     * @description If it ran, what the model reads: text, the format's parts, or any JSON.
                     */
                    output?: unknown;
                    /**
                     * Ran
                     * @description Whether the tool's side effect happened.
                     */
                    ran: boolean;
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
                    "application/json": components["schemas"]["Call"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The call's key, or its provider id.
                 * @example call_1
                 */
                call: string;
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "lease_seconds": 3600,
                 *       "resumable_for": 3600
                 *     }
                 */
                "application/json": {
                    /**
                     * Lease Seconds
                     * @description Gives the call a lease of its own, for a queue's worker.
                     */
                    lease_seconds?: number | null;
                    /**
                     * Resumable For
                     * @description For how long after that lease another worker may claim the call.
                     * @default 0
                     */
                    resumable_for?: number;
                    /** Turn Id */
                    turn_id?: string | null;
                    /**
                     * Unasked
                     * @description The call is waiting, but no person has had to approve it.
                     * @default false
                     */
                    unasked?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
    cancel: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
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
                    "application/json": components["schemas"]["CancelResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    read_chunks: {
        parameters: {
            query?: {
                after?: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["ChunkPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "summary": "The customer asked about three orders."
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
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
            /** @description The database is away, or the server is full or stopping. */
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
    find_doubts: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "tools": [
                 *         "find_order"
                 *       ]
                 *     }
                 */
                "application/json": {
                    /** Tools */
                    tools: string[];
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
                    "application/json": components["schemas"]["CallPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    read_draft: {
        parameters: {
            query?: {
                after?: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["ResponseDraft"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                before?: number;
                cursor?: string;
                limit?: number;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    read_file: {
        parameters: {
            query?: never;
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The id of a `file` part.
                 * @example file_1_0
                 */
                file: string;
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
            /** @description The file. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "*/*": string;
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "target": "example-copy"
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    hold: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "reason": "Case 2031-17"
                 *     }
                 */
                "application/json": {
                    /**
                     * Reason
                     * @description Any reader of the conversation sees it.
                     */
                    reason: string;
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
                    "application/json": components["schemas"]["ConversationInfo"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    lift_hold: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    import_history: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example-imported
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "Where is order A1?"
                 *         },
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_1",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A1\"}"
                 *               }
                 *             }
                 *           ]
                 *         },
                 *         {
                 *           "role": "user",
                 *           "content": "Hello?"
                 *         }
                 *       ],
                 *       "owner": "example-customer",
                 *       "created_at": "2024-01-31T12:00:00Z"
                 *     }
                 */
                "application/json": {
                    /**
                     * Created At
                     * @description ISO 8601, in UTC unless it has a zone, or seconds or milliseconds since 1970. By default updated_at, or else now.
                     */
                    created_at?: (string | number) | null;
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
                    /** Metadata */
                    metadata?: {
                        [key: string]: unknown;
                    } | null;
                    /**
                     * Owner
                     * @description Whose conversation it is, such as a user's id.
                     */
                    owner?: string | null;
                    /** Title */
                    title?: string | null;
                    /**
                     * Updated At
                     * @description ISO 8601, in UTC unless it has a zone, or seconds or milliseconds since 1970. By default created_at, or else now.
                     */
                    updated_at?: (string | number) | null;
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
                    "application/json": components["schemas"]["ImportResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    list_inbox: {
        parameters: {
            query?: never;
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["Inbox"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    send: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "agent": "support",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "And order A5?"
                 *         }
                 *       ],
                 *       "context": {
                 *         "locale": "en"
                 *       }
                 *     }
                 */
                "application/json": {
                    /**
                     * Agent
                     * @description Who is to answer.
                     */
                    agent?: string | null;
                    /**
                     * Attended
                     * @description The caller takes it up itself, and a worker only if it does not.
                     * @default false
                     */
                    attended?: boolean;
                    /**
                     * Client Id
                     * @description The sender's own id for the first of the user's messages.
                     */
                    client_id?: string | null;
                    /**
                     * Context
                     * @description Any JSON, for the turn that answers.
                     */
                    context?: unknown;
                    /**
                     * Format
                     * @enum {string}
                     */
                    format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                    /**
                     * Messages
                     * @description A user's or system messages. With none, the history is to be answered.
                     */
                    messages: unknown[];
                    /**
                     * Mode
                     * @description steer reaches the live turn's next request.
                     * @default queue
                     * @enum {string}
                     */
                    mode?: "queue" | "steer";
                    /**
                     * Owner
                     * @description A new conversation gets it. Anyone else's counts as unknown.
                     */
                    owner?: string | null;
                    /**
                     * Rewind Before
                     * @description A message to go back before, in the same commit.
                     */
                    rewind_before?: string | null;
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
                    "application/json": components["schemas"]["SendResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    withdraw: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The id that sending it gave.
                 * @example INPUT_ID
                 */
                input: string;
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
                    "application/json": components["schemas"]["WithdrawResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    read_messages: {
        parameters: {
            query?: {
                after?: string;
                around?: string;
                before?: string;
                branch?: string;
                limit?: number;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["MessagePage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": [
                 *             {
                 *               "type": "text",
                 *               "text": "Where are orders A1, A2 and A3?"
                 *             },
                 *             {
                 *               "type": "image_url",
                 *               "image_url": {
                 *                 "url": "data:image/gif;base64,R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="
                 *               }
                 *             }
                 *           ]
                 *         },
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_0",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A0\"}"
                 *               }
                 *             },
                 *             {
                 *               "id": "call_1",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A1\"}"
                 *               }
                 *             },
                 *             {
                 *               "id": "call_2",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A2\"}"
                 *               }
                 *             },
                 *             {
                 *               "id": "call_3",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A3\"}"
                 *               }
                 *             }
                 *           ]
                 *         }
                 *       ],
                 *       "waiting": [
                 *         "call_0",
                 *         "call_1"
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the model's response answers.
                     */
                    based_on?: number | null;
                    /**
                     * Covers
                     * @description With a provider's compaction: the runs of versions that its provider is no longer sent.
                     * @default []
                     */
                    covers?: [
                        number,
                        number
                    ][];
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
                     * @description When the waiting calls, or else the detached ones, expire.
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
                    /**
                     * Partial
                     * @description The model's text was cut short, as by a stop.
                     * @default false
                     */
                    partial?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
    annotate: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The message's id.
                 * @example msg_1
                 */
                message: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "metadata": {
                 *         "feedback": "good"
                 *       }
                 *     }
                 */
                "application/json": {
                    /**
                     * Metadata
                     * @description Each key replaces the one that is there, and null removes it.
                     */
                    metadata: {
                        [key: string]: unknown;
                    };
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
                    "application/json": components["schemas"]["AnnotationResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "turn_id": "TURN_ID",
                 *       "scenario": "outage",
                 *       "action": "escalate",
                 *       "attempts": 1,
                 *       "reason": "It is down."
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
    redact: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "texts": [
                 *         "It ships today."
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Replacement
                     * @default [redacted]
                     */
                    replacement?: string;
                    /** Texts */
                    texts: string[];
                    /**
                     * Turn Id
                     * @description The caller's own turn, which goes on. Any other is ended.
                     */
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
                    "application/json": components["schemas"]["RedactionReceipt"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    repair_rejection: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "error": {
                 *         "error": {
                 *           "code": "invalid_image_format",
                 *           "message": "Invalid image."
                 *         }
                 *       }
                 *     }
                 */
                "application/json": {
                    /**
                     * Epoch
                     * @description With `skip`: the epoch of the transcript that you hold.
                     */
                    epoch?: number | null;
                    /**
                     * Error
                     * @description The body of the provider's error, or its text.
                     */
                    error: unknown;
                    /** Expected Version */
                    expected_version?: number | null;
                    /**
                     * Format
                     * @enum {string}
                     */
                    format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                    /** Last Turns */
                    last_turns?: number | null;
                    /** Max Tokens */
                    max_tokens?: number | null;
                    /** Profile */
                    profile?: string | null;
                    /**
                     * Skip
                     * @description Leave out this many of the first messages, which you hold already.
                     * @default 0
                     */
                    skip?: number;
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
                    "application/json": components["schemas"]["RejectionResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "turn_id": "TURN_ID",
                 *       "scope": "own_turn"
                 *     }
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "turn_id": "TURN_ID",
                 *       "provider": "openai",
                 *       "model": "example",
                 *       "messages": [
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_4",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A4\"}"
                 *               }
                 *             }
                 *           ]
                 *         }
                 *       ],
                 *       "start": [
                 *         "call_4"
                 *       ]
                 *     }
                 */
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
                     * Detached
                     * @default []
                     */
                    detached?: string[];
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
                     * Partial
                     * @default false
                     */
                    partial?: boolean;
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
                     * Unless Unread
                     * @description With ends_turn: not if a user's message is yet to be read.
                     * @default false
                     */
                    unless_unread?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "to_version": 1
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
                    /** Expected Version */
                    expected_version?: number | null;
                    /**
                     * Tells
                     * @description Whether the model is told of the acts that leave. By default it is, unless to_version is 0.
                     */
                    tells?: boolean | null;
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
            /** @description The database is away, or the server is full or stopping. */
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
    rewind_before: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "message_id": "msg_1"
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
                    /** Expected Version */
                    expected_version?: number | null;
                    /** Message Id */
                    message_id: string;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "max_characters": 1000
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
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
            /** @description The database is away, or the server is full or stopping. */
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
    read_steps: {
        parameters: {
            query?: {
                abandoned_after?: number;
                covered?: boolean;
                /** @example 8 */
                last?: number;
                turn_id?: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["StepPageBody"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    follow_stream: {
        parameters: {
            query?: {
                after?: string;
            };
            header?: {
                /** @description The last id received. The feed goes on after it. */
                "Last-Event-ID"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description Events without a name hold a chunk's JSON. One named `end` follows the turn's last chunk. One named `problem` holds a Problem, and is the last. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    switch: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "message_id": "msg_1"
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
                    /** Expected Version */
                    expected_version?: number | null;
                    /** Message Id */
                    message_id: string;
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
            /** @description The database is away, or the server is full or stopping. */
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
    sync: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example-synced
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "Where is order A1?"
                 *         },
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_1",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A1\"}"
                 *               }
                 *             }
                 *           ]
                 *         },
                 *         {
                 *           "role": "user",
                 *           "content": "Hello?"
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The version of the transcript that the list grew from. With it, an edit makes a branch.
                     */
                    based_on?: number | null;
                    /**
                     * Format
                     * @enum {string}
                     */
                    format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                    /**
                     * Messages
                     * @description The caller's whole list, in the provider's own JSON.
                     */
                    messages: unknown[];
                    /** Profile */
                    profile?: string | null;
                    /**
                     * Seen
                     * @description In a turn: the version of the last transcript that it read.
                     */
                    seen?: number | null;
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
                    "application/json": components["schemas"]["TranscriptBody"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    take_up: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "agent": "support",
                 *       "lease_seconds": 3600
                 *     }
                 */
                "application/json": {
                    /** Agent */
                    agent: string;
                    /**
                     * Claims
                     * @description Every tool of this turn claims its call before it runs.
                     * @default false
                     */
                    claims?: boolean;
                    /**
                     * Lease Seconds
                     * @default 30
                     */
                    lease_seconds?: number;
                    /**
                     * Max Tries
                     * @description Turns in a row that may fail or die.
                     * @default 5
                     */
                    max_tries?: number;
                    /**
                     * Resumable For
                     * @default 3600
                     */
                    resumable_for?: number;
                    /**
                     * Resume Answered
                     * @description Resume a turn too that died after a response with no calls.
                     * @default false
                     */
                    resume_answered?: boolean;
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
                    "application/json": components["schemas"]["TakenUp"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                epoch?: number;
                /** @example openai-chat */
                format: "openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock";
                last_turns?: number;
                max_tokens?: number;
                profile?: string;
                skip?: number;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "agent": "support",
                 *       "lease_seconds": 3600,
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "And order A4?"
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Agent
                     * @description Whose workers take the turn up if it dies.
                     */
                    agent?: string | null;
                    /**
                     * Called By
                     * @description In a sub-agent: the parent's turn, which it must still work for.
                     */
                    called_by?: string | null;
                    /**
                     * Claims
                     * @description Every tool of this turn claims its call before it runs.
                     * @default false
                     */
                    claims?: boolean;
                    /**
                     * Context
                     * @description Any JSON, which a turn that resumes this one gets back.
                     */
                    context?: unknown;
                    /** Format */
                    format?: ("openai-chat" | "openai-responses" | "anthropic" | "gemini" | "bedrock") | null;
                    /**
                     * In Order
                     * @description The conversation is busy too while earlier input waits.
                     * @default false
                     */
                    in_order?: boolean;
                    /**
                     * Is Step
                     * @description The run goes on in later turns, and a cancel between two is kept.
                     * @default false
                     */
                    is_step?: boolean;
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
                     * Takes
                     * @description The id of an attended input, to take out of the inbox in its order.
                     */
                    takes?: string | null;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The turn's id.
                 * @example TURN_ID
                 */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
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
            /** @description The database is away, or the server is full or stopping. */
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
    give_up: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The turn's id.
                 * @example RESUMED_ID
                 */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "error": "The warehouse is down."
                 *     }
                 */
                "application/json": {
                    /**
                     * Error
                     * @description Why no answer can be given.
                     */
                    error: string;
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
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The turn's id.
                 * @example TURN_ID
                 */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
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
            /** @description The database is away, or the server is full or stopping. */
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
    leave_turn: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The turn's id.
                 * @example TURN_ID
                 */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /** @example {} */
                "application/json": {
                    /**
                     * Error
                     * @description Why the turn has failed. Without one it is handed over.
                     */
                    error?: string | null;
                    /**
                     * Pause Seconds
                     * @description With an error: the wait before the next try. It doubles with each failure in a row.
                     * @default 0.5
                     */
                    pause_seconds?: number;
                    /**
                     * Unless Finished
                     * @description End it instead, if it has answered or waits for a decision.
                     * @default false
                     */
                    unless_finished?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
    publish: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
                /**
                 * @description The turn's id.
                 * @example TURN_ID
                 */
                turn: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "chunks": [
                 *         "I could not ",
                 *         "look that up."
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * After
                     * @description How many chunks the turn has published before these. It makes a repeat harmless.
                     */
                    after?: number | null;
                    /**
                     * Chunks
                     * @description Each is any JSON.
                     */
                    chunks: unknown[];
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
                    "application/json": components["schemas"]["Published"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    record_verdicts: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "verdicts": []
                 *     }
                 */
                "application/json": {
                    /** Verdicts */
                    verdicts: {
                        /** Key */
                        key: string;
                        /** Output */
                        output?: unknown;
                        /**
                         * Ran
                         * @description Null if the reconciler cannot say.
                         */
                        ran: boolean | null;
                        /**
                         * Started At
                         * @description As it was listed. A verdict is void once the call is claimed anew.
                         */
                        started_at: string | null;
                    }[];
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
            /** @description The database is away, or the server is full or stopping. */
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
    list_waiting_calls: {
        parameters: {
            query?: never;
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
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
                    "application/json": components["schemas"]["CallPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    withhold: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description Any printable text, percent-encoded.
                 * @example example
                 */
                conversation_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "replacements": [
                 *         {
                 *           "version": 1,
                 *           "message": {
                 *             "role": "user",
                 *             "content": "Where are my orders?"
                 *           }
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Based On
                     * @description The transcript version that the caller has read.
                     */
                    based_on?: number | null;
                    /**
                     * Erase
                     * @description Overwrite the originals in the log and in forks, once no hold covers them.
                     * @default false
                     */
                    erase?: boolean;
                    /** Expected Version */
                    expected_version?: number | null;
                    /** Replacements */
                    replacements: {
                        /**
                         * Message
                         * @description What stands in its place, with the same calls. Null leaves it out.
                         */
                        message?: unknown;
                        /**
                         * Version
                         * @description Of the event that holds the message or the output.
                         */
                        version: number;
                    }[];
                    /**
                     * Revision
                     * @description Their writer has changed them, so it may change them again.
                     * @default false
                     */
                    revision?: boolean;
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
            /** @description The database is away, or the server is full or stopping. */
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
    read_log: {
        parameters: {
            query?: {
                after?: number;
                limit?: number;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["LogPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Events without a name hold a LogEvent. One named `problem` holds a Problem, and is the last. */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/event-stream": string;
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Health"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    heartbeats: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "leases": [
                 *         {
                 *           "conversation_id": "example",
                 *           "holder": "TURN_ID"
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": {
                    /** Leases */
                    leases: {
                        /** Conversation Id */
                        conversation_id: string;
                        /**
                         * Holder
                         * @description A turn's id, or the claim_id of a job.
                         */
                        holder: string;
                    }[];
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
                    "application/json": components["schemas"]["HeartbeatsResult"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    erase_owner: {
        parameters: {
            query?: never;
            header?: {
                /** @description The same request under this key gets the first answer again, for at least 24 hours. */
                "Idempotency-Key"?: string;
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The owner that was set on the conversations, percent-encoded.
                 * @example example-customer
                 */
                owner: string;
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
                    "application/json": components["schemas"]["OwnerReceipt"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
    export_owner: {
        parameters: {
            query?: {
                cursor?: string;
                form?: "html" | "events";
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path: {
                /**
                 * @description The owner that was set on the conversations, percent-encoded.
                 * @example example-customer
                 */
                owner: string;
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
                    "application/json": components["schemas"]["ExportPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                /**
                 * @example {
                 *       "format": "openai-chat",
                 *       "messages": [
                 *         {
                 *           "role": "user",
                 *           "content": "Where is order A1?"
                 *         },
                 *         {
                 *           "role": "assistant",
                 *           "tool_calls": [
                 *             {
                 *               "id": "call_1",
                 *               "type": "function",
                 *               "function": {
                 *                 "name": "find_order",
                 *                 "arguments": "{\"order\": \"A1\"}"
                 *               }
                 *             }
                 *           ]
                 *         },
                 *         {
                 *           "role": "user",
                 *           "content": "Hello?"
                 *         }
                 *       ]
                 *     }
                 */
                "application/json": {
                    /**
                     * Allow Final Call
                     * @description Let the history end in calls, as training data does.
                     * @default false
                     */
                    allow_final_call?: boolean;
                    /**
                     * Error
                     * @description The provider's refusal of these messages: its body, or its text.
                     */
                    error?: unknown;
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
            /** @description The database is away, or the server is full or stopping. */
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
    search: {
        parameters: {
            query: {
                cursor?: string;
                group?: boolean;
                limit?: number;
                owner?: string;
                prefix?: boolean;
                /** @example orders */
                query: string;
                wait_seconds?: number;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["SearchPage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
                by?: "model" | "conversation" | "turn" | "owner";
                conversation_id?: string;
                cursor?: string;
                end?: string;
                limit?: number;
                since_seconds?: number;
                start?: string;
            };
            header?: {
                /** @description The person who asks, percent-encoded. It goes on record after the key's name. */
                "Turnlog-Actor"?: string;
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
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["UsagePage"];
                };
            };
            /** @description The database is away, or the server is full or stopping. */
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
