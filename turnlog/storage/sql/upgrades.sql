-- What an upgrade reads and writes besides the projections.

-- name: restate_event
UPDATE turnlog_events SET state = :state
WHERE tenant = :tenant AND conversation = :conversation AND version = :version

-- An event's message, without the types of block and item that every release renders alike.
-- name: without_plain_types
replace(replace(replace(replace(replace(replace(replace(replace(
replace(replace(replace(replace(replace(replace(replace(
        /*sqlite message */ /*postgres encode(message, 'escape') */,
        '"type":"text"', ''),
        '"type":"tool_use"', ''),
        '"type":"tool_result"', ''),
        '"type":"thinking"', ''),
        '"type":"redacted_thinking"', ''),
        '"type":"ephemeral"', ''),
        '"type":"direct"', ''),
        '"type":"function"', ''),
        '"type":"function_call"', ''),
        '"type":"function_call_output"', ''),
        '"type":"message"', ''),
        '"type":"input_text"', ''),
        '"type":"output_text"', ''),
        '"type":"reasoning"', ''),
        '"type":"summary_text"', '')

-- The conversations that may hold what `migrations/format_2.py` looks for: a block of any other type, one of the keys
-- by which Gemini and Bedrock name theirs, or several of Gemini's responses in one content. The OFFSET has `rest` worked
-- out once for each event.
-- name: select_streams_with_provider_state
WITH marks (mark) AS (
    VALUES
        ('"type":"'), ('"namespace"'), ('"ttl"'), ('"output_config"'), ('"image"'), ('"document"'), ('"video"'),
        ('"audio"'), ('"citationsContent"'), ('"toolAddition"'), ('"toolRemoval"'), ('"inlineData"'),
        ('"inline_data"'), ('"executableCode"'), ('"executable_code"'), ('"codeExecutionResult"'),
        ('"code_execution_result"'), ('"toolCall"'), ('"tool_call"'), ('"toolResponse"'), ('"tool_response"'),
        ('"audioTranscription"'), ('"audio_transcription"')
)
SELECT DISTINCT tenant, conversation FROM (
    SELECT tenant, conversation, state, without_plain_types() AS rest FROM turnlog_events
    WHERE message IS NOT NULL /*sqlite LIMIT -1 */ OFFSET 0
) AS events
WHERE EXISTS (SELECT 1 FROM marks WHERE /*sqlite instr */ /*postgres strpos */(rest, mark) > 0)
   OR (/*sqlite CAST(state AS TEXT) */ /*postgres encode(state, 'escape') */ LIKE '%"format":"gemini"%"joins"%')

-- Format 2 let these events move `updated_at`.
-- name: select_streams_with_removals
SELECT DISTINCT tenant, conversation FROM turnlog_events WHERE topic LIKE 'Redacted._' OR topic LIKE 'MessagesReplaced._'

-- Format 2 did not note that a user's message had come during a turn.
-- name: select_streams_with_turns
SELECT tenant, conversation FROM turnlog_conversations WHERE turn_id IS NOT NULL

-- name: count_calls
SELECT count(*) FROM turnlog_calls

-- name: select_calls_to_complete
SELECT tenant, conversation, call_columns() FROM turnlog_calls
WHERE (tenant, conversation, version) > (:tenant, :conversation, :version)
ORDER BY tenant, conversation, version LIMIT :limit

-- name: complete_calls
UPDATE turnlog_calls AS k SET key_prefix = w.key_prefix, known = w.known
FROM (
    /*sqlite SELECT json_extract(value, '$[0]') AS tenant, json_extract(value, '$[1]') AS conversation,
    json_extract(value, '$[2]') AS version, json_extract(value, '$[3]') AS key_prefix,
    json_extract(value, '$[4]') AS known FROM json_each(:calls) */
    /*postgres SELECT value->>0 AS tenant, value->>1 AS conversation, (value->>2)::bigint AS version,
    (value->>3)::bigint AS key_prefix, value->>4 AS known FROM json_array_elements(CAST(:calls AS text)::json) */
) AS w
WHERE k.tenant = w.tenant AND k.conversation = w.conversation AND k.version = w.version
