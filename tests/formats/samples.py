"""A valid history in each format, with as many of its shapes as fit."""

from tests.formats.wire import ANTHROPIC, BEDROCK, CHAT, GEMINI, PIXEL, RESPONSES, SIGNATURE, image_block

SCREEN = {"type": "computer_screenshot", "image_url": f"data:image/png;base64,{PIXEL}"}
EXIT = {"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
CALL_KINDS = {
    "function": {"type": "function_call", "call_id": "c1", "name": "f", "arguments": '{ "b": 1.0,"a":2}'},
    "custom": {"type": "custom_tool_call", "call_id": "c2", "name": "sql", "input": "SELECT 1"},
    "shell": {"type": "shell_call", "call_id": "c3", "action": {"commands": ["ls"]}},
    "patch": {
        "type": "apply_patch_call",
        "call_id": "c4",
        "status": "completed",
        "operation": {"type": "delete_file", "path": "a.txt"},
    },
    "computer": {
        "type": "computer_call",
        "id": "cu_5",
        "call_id": "c5",
        "status": "completed",
        "action": {"type": "screenshot"},
        "pending_safety_checks": [{"id": "check_1"}],
    },
    "approval": {"type": "mcp_approval_request", "id": "mcpr_6", "name": "pay", "arguments": "{}", "server_label": "s"},
    "tool_search": {"type": "tool_search_call", "call_id": "c7", "execution": "client", "arguments": {"q": "pay"}},
    "video": {"type": "video_metadata_call", "id": "vm_8", "call_id": "c8", "execution": "client", "file_id": "f"},
    "local_shell": {
        "type": "local_shell_call",
        "id": "lsh_9",
        "call_id": "c9",
        "status": "completed",
        "action": {"type": "exec", "command": ["ls"], "env": {}},
    },
}
SAMPLES = {
    CHAT: [
        {"role": "developer", "content": "Be brief."},
        {"content": [{"type": "text", "text": "Look."}, image_block(CHAT)], "role": "user", "name": "ann"},
        {
            "role": "assistant",
            "reasoning_content": "Both at once.",
            "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{ "b": 1.0,"a":2}'}},
                {
                    "id": "b",
                    "type": "custom",
                    "custom": {"name": "sql", "input": "SELECT 1"},
                    "extra_content": {"s": 1},
                },
            ],
        },
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "No result was recorded."}]},
        {"role": "tool", "tool_call_id": "a", "content": "", "name": "f"},
        {"role": "assistant", "content": None, "refusal": "No."},
        {"role": "user", "content": [{"type": "hologram", "depth": 2**70}]},
        {"role": "user", "content": "NUL \x00 and \\u0000"},
    ],
    RESPONSES: [
        {"role": "system", "content": "Be brief."},
        {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": "Look."}, image_block(RESPONSES)],
        },
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE},
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "q"}},
        {"type": "function_call", "call_id": "bg", "name": "export", "arguments": "{}", "async": True},
        *[CALL_KINDS[kind] for kind in ("function", "custom", "shell", "patch", "computer", "approval", "local_shell")],
        {"type": "custom_tool_call_output", "call_id": "c2", "output": [image_block(RESPONSES)]},
        {"type": "function_call_output", "call_id": "bg", "output": "Exported."},
        {"type": "function_call_output", "call_id": "c1", "output": "1"},
        {"type": "shell_call_output", "call_id": "c3", "output": [EXIT]},
        {"type": "apply_patch_call_output", "call_id": "c4", "status": "completed"},
        {"type": "computer_call_output", "call_id": "c5", "output": SCREEN},
        {"type": "mcp_approval_response", "approval_request_id": "mcpr_6", "approve": True},
        {"type": "local_shell_call_output", "call_id": "c9", "output": "a.txt"},
        {"type": "shell_call", "call_id": "h", "action": {}, "environment": {"type": "container_reference"}},
        {"type": "shell_call_output", "call_id": "h", "output": [EXIT]},
        {"type": "hologram", "id": "holo_1"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "phase": "final_answer",
            "content": [{"type": "output_text", "text": "Seen.", "annotations": []}],
        },
    ],
    ANTHROPIC: [
        {"content": [image_block(ANTHROPIC), {"type": "hologram"}], "role": "user"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "", "signature": SIGNATURE},
                {"type": "redacted_thinking", "data": SIGNATURE},
                {
                    "type": "tool_use",
                    "id": "a",
                    "name": "f",
                    "input": {"b": 1.0, "a": 2**70},
                    "toolset_name": "browser",
                },
                {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
                {"type": "tool_use", "id": "b", "name": "export", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "b", "status": "running"},
                {
                    "type": "tool_result",
                    "tool_use_id": "a",
                    "content": [image_block(ANTHROPIC)],
                    "toolset_name": "browser",
                },
            ],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
                {"type": "tool_use", "id": "c", "name": "f", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "b", "status": "completed", "content": "Exported."},
                {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": "Broke."},
                {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}},
            ],
        },
        {"role": "user", "content": "Please."},
        {"role": "assistant", "content": "Seen."},
    ],
    GEMINI: [
        {
            "role": "user",
            "parts": [image_block(GEMINI), {"fileData": {"mimeType": "video/mp4", "fileUri": "gs://b/v"}}],
        },
        {
            "role": "model",
            "parts": [
                {"text": "Both at once.", "thought": True},
                {"function_call": {"name": "f", "args": {"b": 1.0, "a": 2}}, "thought_signature": SIGNATURE},
                {"function_call": {"name": "f", "args": {}}},
            ],
        },
        {
            "role": "user",
            "parts": [
                {"function_response": {"name": "f", "response": {"rows": [1]}, "parts": [image_block(GEMINI)]}},
                {"function_response": {"name": "f", "response": {"error": "Broke."}}},
            ],
        },
        {"role": "model", "parts": [{"executableCode": {"code": "1"}}, {"text": "Se"}]},
        {"role": "model", "parts": [{"text": "en."}, {"text": "", "thoughtSignature": SIGNATURE}]},
    ],
    BEDROCK: [
        {"role": "user", "content": [{"text": "Look."}, image_block(BEDROCK), {"cachePoint": {"type": "default"}}]},
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"redactedContent": SIGNATURE}},
                {"toolUse": {"toolUseId": "s", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}},
                {"toolResult": {"toolUseId": "s", "content": [{"text": "Found."}]}},
                {"toolUse": {"toolUseId": "a.b:1", "name": "f", "input": {"b": 1.0, "bytes": "raw"}}},
            ],
        },
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "a.b:1", "content": [{"json": {"n": 1}}, image_block(BEDROCK)]}},
                {"text": "Go on."},
            ],
        },
        {"role": "assistant", "content": [{"text": "Seen."}]},
    ],
}
