"""The listening socket, and the rule that only loopback is open without a key."""

import ipaddress
import socket
import sys
from errno import EADDRINUSE

from harken.errors import HarkenError
from harken.server.options import Access, Limits

BACKLOG = 2048
MOST_OPEN_FILES = 10_240


def bind(host: str, port: int, access: Access, limits: Limits) -> socket.socket:
    """It does not listen yet, so that no client is left waiting while the model loads."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
    except socket.gaierror, UnicodeError:
        raise HarkenError(f"--host: {host} is no address or known name") from None
    family, kind, protocol, _, address = min(found, key=lambda entry: entry[0])  # IPv4 first.
    if not (ipaddress.ip_address(address[0]).is_loopback or access.api_key or access.no_auth):
        raise HarkenError(
            f"--host {host} lets other machines in: set HARKEN_API_KEY or give --api-key, "
            "or give --no-auth to go without"
        )
    listener = socket.socket(family, kind, protocol)
    allow_many_connections()
    if sys.platform != "win32":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if sys.platform == "linux":  # Else a closed connection lasts until its replies are read.
        patience = min(round(2000 * limits.idle_seconds), 2**31 - 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        remedy = "; stop the other server, or give another --port" * (error.errno == EADDRINUSE)
        raise HarkenError(f"{host}:{port}: {error.strerror}{remedy}") from None
    return listener


def allow_many_connections() -> None:
    """Each is an open file, of which a process is often allowed only 1,024 until it asks."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < MOST_OPEN_FILES:
            wanted = MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
