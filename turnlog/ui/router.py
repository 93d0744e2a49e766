"""The routes."""

# FastAPI reads these functions' annotations, which name local dependencies, so they are not postponed.

from collections.abc import Callable, Collection
from typing import Annotated, Any
from urllib.parse import quote

import filetype
from ag_ui.core import RunAgentInput
from fastapi import APIRouter, Depends, Request, Response

from turnlog.client.async_store import AsyncStore
from turnlog.domain import jsonio
from turnlog.domain.commands import TakeUp, checked
from turnlog.domain.errors import ConfigurationError, Unauthorized, quoted
from turnlog.formats.display.files import UNKNOWN_TYPE
from turnlog.projections.messages.results import FileContent
from turnlog.services.reads.file_headers import file_headers
from turnlog.ui.ag_ui import stream as ag_ui
from turnlog.ui.ag_ui.requests import read_run
from turnlog.ui.ai_sdk import stream as ai_sdk
from turnlog.ui.ai_sdk.messages import ANSWER, newest_messages, ui_messages
from turnlog.ui.ai_sdk.requests import ChatPost, UIMessage
from turnlog.ui.page_requests import Clerk
from turnlog.ui.responses import NOT_KEPT, ChatRoute, event_stream, read_body
from turnlog.ui.watching import Watcher, no_such_chat

Dependency = Callable[..., Any]


def chat_router(
    store: AsyncStore | Dependency,
    *,
    agent: str,
    owner: Dependency,
    client_tools: Collection[str] = (),
    context: Dependency | None = None,
) -> APIRouter:
    """Make the routes for `useChat` and for AG-UI's clients. A worker of `agent` gives the answers.

    `owner` is a FastAPI dependency that gives the signed-in user's id, and `context` one that gives the turn's
    context. `store` may be one too, as for a tenant's view. A page may give outputs only to `client_tools`.
    """
    checked(TakeUp, {"agent": agent})
    if not (isinstance(store, AsyncStore) or callable(store)):
        raise ConfigurationError("chat_router needs an async store: use `turnlog.aconnect`.")
    if not callable(owner) or not (context is None or callable(context)):
        raise ConfigurationError("owner and context are FastAPI dependencies, such as a function that gives the value.")
    if isinstance(client_tools, str) or not all(isinstance(name, str) for name in client_tools):
        raise ConfigurationError("client_tools is a list of tools' names.")

    async def given_store() -> Any:
        return store

    async def nothing() -> None:
        return None

    async def clerks(
        request: Request,
        opened: Annotated[Any, Depends(store if callable(store) else given_store)],
        person: Annotated[Any, Depends(owner)],
        turn_context: Annotated[Any, Depends(context or nothing)],
    ) -> Callable[[str], Clerk]:
        if person is None or person == "":  # or all conversations with no owner would be theirs
            raise Unauthorized("Please sign in.")
        if not isinstance(person, str):
            raise ConfigurationError(f"The owner dependency must give text, not {quoted(person)}.")
        view, files = opened.scoped(actor=person), _path_of_router(request) + "/files/"

        def clerk_for(id: str) -> Clerk:
            files_path = f"{files}{quote(id, safe='', errors='replace')}/"  # the store refuses an id that is no text
            watcher = Watcher(view.conversation(id), person, client_tools, files_path)
            return Clerk(view, watcher, agent, turn_context)

        return clerk_for

    Clerks = Annotated[Any, Depends(clerks)]
    router = APIRouter(route_class=ChatRoute)

    @router.post("/ai-sdk")
    async def post_ui_messages(request: Request, clerk_for: Clerks) -> Response:
        """Take what `useChat` posts, and stream the answer."""
        post = await read_body(request, ChatPost)
        await (clerk := clerk_for(post.id)).take(post.read())
        asked = post.continued.id.removesuffix(ANSWER) if post.continued else post.messages[-1].id
        return _ui_stream(clerk.watcher, [asked], post.continued)

    @router.get("/ai-sdk/{id:path}/stream")
    async def resume_ui_stream(id: str, clerk_for: Clerks) -> Response:
        """Stream the last answer from its start, even if it has ended: the page may have loaded just before that."""
        scene = await (watcher := clerk_for(id).watcher).look()
        coming = [one for one in scene.stored[-1:] if one.responses or scene.failure(one)]
        if scene.is_busy and not any(one.asks for one in coming):
            coming = scene.unfinished
        if not coming:
            return Response(status_code=204, headers=NOT_KEPT)
        return _ui_stream(watcher, [exchange.id for exchange in coming], None)

    @router.get("/ai-sdk/{id:path}/messages")
    async def read_ui_messages(id: str, clerk_for: Clerks, before: str | None = None) -> Response:
        """Get the messages to give `useChat`: the newest, or those before a message's `metadata.storedId`."""
        scene = await (watcher := clerk_for(id).watcher).look()
        if before is not None:
            messages = list(ui_messages(watcher, (await watcher.older(before))[0]))
        else:
            messages = newest_messages(watcher, scene)
        return Response(jsonio.dumps(messages), headers=NOT_KEPT, media_type="application/json")

    @router.post("/ag-ui")
    async def run_agent(request: Request, clerk_for: Clerks) -> Response:
        """Take a run's input, and stream a snapshot and the rest of the answer."""
        run = await read_body(request, RunAgentInput)
        clerk, wishes = clerk_for(run.thread_id), read_run(run)
        asked = await clerk.take(wishes)
        has_acted = bool(asked or run.resume or (run.messages and run.messages[-1].role == "tool"))
        return event_stream(ag_ui.stream_run(clerk.watcher, run, asked, has_acted=has_acted), ag_ui.failed)

    @router.post("/ai-sdk/{id:path}/stop", status_code=204)
    @router.post("/ag-ui/{id:path}/stop", status_code=204)
    async def stop(id: str, clerk_for: Clerks) -> None:
        """Stop the answer. Closing its stream does not."""
        if await (watcher := clerk_for(id).watcher).exists():
            await watcher.chat.cancel()

    @router.get("/files/{id:path}/{file}")
    async def read_file(id: str, file: str, clerk_for: Clerks) -> Response:
        """Get a file of a message."""
        if not await (watcher := clerk_for(id).watcher).exists():
            raise no_such_chat()
        data = await watcher.chat.file(file)
        return Response(data, headers=file_headers(FileContent(None, filetype.guess_mime(data) or UNKNOWN_TYPE, data)))

    return router


def _path_of_router(request: Request) -> str:
    """Where the host has put the routes: the request's path, less its route's own part."""
    path, root, values = request.scope["path"], request.scope.get("root_path", "").rstrip("/"), request.path_params
    if not path.startswith(root + "/"):  # a proxy has taken it off
        path = root + path
    own = path.rindex(f"/{values['id']}/") if "id" in values else len(path)
    return quote(path[:own].rpartition("/")[0])


def _ui_stream(watcher: Watcher, ids: list[str], continued: UIMessage | None) -> Response:
    batches = ai_sdk.stream_answers(watcher, ids, continued)
    return event_stream(batches, ai_sdk.failed, last="[DONE]", x_vercel_ai_ui_message_stream="v1")
