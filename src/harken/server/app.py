"""The server's routes."""

import asyncio
import time
from pathlib import Path

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from harken.errors import HarkenError
from harken.server.conversation import Conversation
from harken.server.guard import HEALTH_PATH, PAGE_FOLDER, Guard
from harken.server.openai_replies import error_reply
from harken.server.options import Access
from harken.server.refusal import STATUSES, Refusal, code_of
from harken.server.service import Service
from harken.server.uploads import Uploads

PAGE = Path(__file__).parent / "page"
PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def make_app(service: Service, access: Access) -> FastAPI:
    # The generated documentation would load scripts from elsewhere.
    app = FastAPI(lifespan=lambda _: service.running(), openapi_url=None)
    app.add_middleware(Guard, access, service.metrics)
    if access.origins:
        app.add_middleware(CORSMiddleware, access.origins, ["GET", "POST"], ["*"])
    backend, started = service.recognizer.backend, int(time.time())
    model = {"object": "model", "created": started, "owned_by": "harken"}

    @app.websocket("/{path:path}")  # WeNet's server never looks at the path.
    async def live(socket: WebSocket) -> None:
        await Conversation(socket, service).run()

    app.mount(PAGE_FOLDER, StaticFiles(directory=PAGE))
    app.router.routes.append(Route("/v1/audio/transcriptions", Uploads(service), methods=["POST"]))

    @app.get("/v1/models")
    async def models() -> dict[str, object]:
        name = backend.folder.name if backend.folder else "harken"
        entry = {"id": name, **model, "streams": backend.spec.encoder.streams}
        return {"object": "list", "data": [entry]}

    @app.get("/v1/models/{name:path}")
    async def any_model(name: str) -> dict[str, object]:
        return {"id": name, **model}

    @app.get("/")
    async def page() -> Response:
        return FileResponse(PAGE / "index.html", headers={"Content-Security-Policy": PAGE_POLICY})

    @app.api_route(HEALTH_PATH, methods=["GET", "HEAD"])
    async def health() -> dict[str, str]:
        service.check_open()
        return {"status": "ok"}

    @app.get("/metrics")
    async def metrics() -> Response:
        service.publish()
        text = await asyncio.to_thread(service.metrics.text)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(HarkenError)
    async def refuse(_: Request, error: HarkenError) -> Response:
        service.metrics.refusals.labels(code := code_of(error)).inc()
        return error_reply(STATUSES[code], code, str(error))

    @app.exception_handler(HTTPException)
    async def reject(request: Request, error: HTTPException) -> Response:
        if error.status_code == STATUSES["invalid_request"]:  # A form that cannot be read.
            return await refuse(request, HarkenError(error.detail))
        return error_reply(error.status_code, None, error.detail, error.headers)

    @app.exception_handler(Exception)
    async def fail(request: Request, _: Exception) -> Response:
        return await refuse(request, Refusal("server_error", "the server failed"))

    @app.exception_handler(ClientDisconnect)
    async def forget(_: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=400)

    return app
