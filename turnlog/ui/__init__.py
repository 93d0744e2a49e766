"""Routes for a chat page, in the AI SDK's protocol and in AG-UI's. A worker gives the answers.

`page_requests.py` stores what a page asks for, and `watching.py` follows the answer as a row of scenes (`scenes.py`).
Each protocol's folder reads its requests, and writes the difference from one scene to the next.
"""

from turnlog.integrations._shared.extras import require

require("ui", "ag_ui")

from turnlog.ui.router import chat_router  # noqa: E402

__all__ = ["chat_router"]
