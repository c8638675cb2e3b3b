"""Limits on what the application never sees, and uvicorn does not limit."""

import time
from collections.abc import Collection

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode
from websockets.protocol import State

from harken.server.options import MEGABYTE
from harken.server.refusal import Refusal
from harken.server.service import Service
from harken.server.wenet_messages import failed


class Connections:
    def __init__(self, connections: Collection[object], service: Service) -> None:
        self._connections, self._service = connections, service
        self._mute_since: dict[object, float] = {}

    def close_mute_ones(self) -> None:
        """uvicorn waits for ever for a request that has not begun, or whose head is half there."""
        now, earlier, self._mute_since = time.monotonic(), self._mute_since, {}
        for connection in self._connections:
            if not isinstance(connection, H11Protocol):
                continue
            if not connection.cycle or connection.cycle.response_complete:
                since = earlier.get(key := (connection, connection.cycle), now)
                self._mute_since[key] = since
                if now - since > self._service.limits.idle_seconds:
                    connection.transport.close()

    def limit_unfinished_frames(self) -> None:
        """A frame takes memory long before it is whole. The largest are refused first."""
        sizes = {
            connection: size
            for connection in self._connections
            if isinstance(connection, WebSocketsSansIOProtocol)
            and (size := _unfinished_bytes(connection)) > MEGABYTE
            and connection.conn.state is State.OPEN
        }
        while sizes:
            try:
                self._service.check_buffers(sum(sizes.values()))
                return
            except Refusal as refusal:
                del sizes[largest := max(sizes, key=sizes.__getitem__)]
                self._service.metrics.refusals.labels(refusal.code).inc()
                largest.conn.send_text(failed(refusal.code, str(refusal)).encode())
                largest.conn.fail(CloseCode.TRY_AGAIN_LATER)
                largest.handle_parser_exception()  # It sends both, and tells the application.


def _unfinished_bytes(connection: WebSocketsSansIOProtocol) -> int:
    return len(connection.conn.reader.buffer) + (connection.conn.current_size or 0)
