"""Who may use the server: holders of its key, and no other site's pages."""

import hmac
import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from harken.server.metrics import Metrics
from harken.server.openai_replies import error_reply
from harken.server.options import Access
from harken.server.refusal import STATUSES, Refusal

HEALTH_PATH, PAGE_FOLDER = "/healthz", "/page/"
HEALTH_CHECK = "http", HEALTH_PATH


@dataclass(frozen=True)
class Guard:
    app: ASGIApp
    access: Access
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] != "lifespan" and (scope["type"], scope["path"]) != HEALTH_CHECK:
                self._check_site(connection := HTTPConnection(scope))
                self._check_key(connection)
        except Refusal as refusal:
            self.metrics.refusals.labels(refusal.code).inc()
            reply = error_reply(STATUSES[refusal.code], refusal.code, str(refusal))
            await reply(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _check_site(self, connection: HTTPConnection) -> None:
        access, headers = self.access, connection.headers
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if origin in access.origins:
            return
        if origin and origin.partition("://")[2] != host:
            raise Refusal("forbidden", "another site's page needs the server's --allow-origin")
        # Any site can point its own name at this address. Its pages are then of the same origin.
        named = not _is_own_name(host) and host not in [o.split("/")[-1] for o in access.origins]
        if named and access.api_key is None and (origin or not access.no_auth):
            raise Refusal("forbidden", "this name needs the server's --api-key or --allow-origin")

    def _check_key(self, connection: HTTPConnection) -> None:
        scope, key = connection.scope, self.access.api_key
        is_page = scope["path"] == "/" or scope["path"].startswith(PAGE_FOLDER)
        if key is None or (is_page and scope["type"] == "http"):
            return
        scheme, _, given = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            # Browsers and WeNet's clients can set a WebSocket's address, but no header.
            given = connection.query_params.get("api_key", "")
        if not hmac.compare_digest(given.strip().encode(), key.encode()):
            raise Refusal("invalid_api_key", "the API key is missing or wrong")


def _is_own_name(host: str) -> bool:
    """Nobody else decides where `localhost` or a bare address leads."""
    name = re.sub(r":\d+$", "", host).strip("[]")
    with suppress(ValueError):
        ipaddress.ip_address(name)
        return True
    return name == "localhost"
