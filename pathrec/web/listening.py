"""The socket, and the HTTP server on it."""

import socket

import uvicorn
from fastapi import FastAPI

from pathrec.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Opened before the server starts, so that the address can be shown and clients may connect at once."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another --port (0 for any) or --host."
        ) from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: FastAPI, listener: socket.socket) -> uvicorn.Server:
    # Connections inherit this. Without it, each answer's body waits 40 ms for the client to confirm its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # No access log: addresses hold users' ids.
    config = uvicorn.Config(
        app, ws="none", log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=3
    )
    return uvicorn.Server(config)
