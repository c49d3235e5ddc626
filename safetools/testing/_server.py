"""The fake's server: HTTP and websockets, with or without TLS, on one loopback port."""

import contextlib
import datetime
import functools
import http.server
import ipaddress
import json
import socket
import socketserver
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from websockets.frames import CloseCode, Frame, Opcode
from websockets.server import ServerProtocol

from safetools.testing._answers import Failure, Request, error_fields
from safetools.testing._apis import Apis

HOST = "127.0.0.1"


_TLS_HANDSHAKE = b"\x16"


@functools.cache
def contexts() -> tuple[ssl.SSLContext, ssl.SSLContext]:
    """The server's context, and one that trusts that server alone."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "FakeGemini")])
    now = datetime.datetime.now(datetime.UTC)
    validity = now - datetime.timedelta(days=1), now + datetime.timedelta(days=30)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), *validity
        )
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        chain = Path(folder, "chain.pem")
        chain.write_bytes(private + certificate)
        server.load_cert_chain(chain)
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.load_verify_locations(cadata=certificate.decode())
    return server, client


class Server(socketserver.ThreadingTCPServer):
    """The loopback server, for HTTP and websockets."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, apis: Apis, record: Callable[[Request], None]) -> None:
        super().__init__((HOST, 0), _Connection)
        self.apis = apis
        self.record = record
        self.connections: set[socket.socket] = set()

    def server_close(self) -> None:
        super().server_close()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Connection(http.server.BaseHTTPRequestHandler):
    """Serves one connection."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def setup(self) -> None:
        with contextlib.suppress(OSError):
            if self.request.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                self.request = contexts()[0].wrap_socket(self.request, server_side=True)
        self.server.connections.add(self.request)
        super().setup()

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # a client may hang up at any time
            super().handle()

    def finish(self) -> None:
        super().finish()
        self.server.connections.discard(self.request)
        self.request.close()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> None:
        if self.headers.get("Upgrade", "").lower() == "websocket":
            self._converse()
            return
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_json = raw and "json" in self.headers.get("Content-Type", "")
        request = Request(self.command, self.path, json.loads(raw) if is_json else None)
        self.server.record(request)
        reply = self.server.apis.http(request)
        status, kind = 200, "application/json"
        if isinstance(reply, Failure):
            status, reply = reply.status, {"error": error_fields(reply)}
        if isinstance(reply, list):
            kind, text = "text/event-stream", "".join(f"data: {json.dumps(e)}\n\n" for e in reply)
        else:
            text = json.dumps(reply)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _answer

    def _converse(self) -> None:
        self.close_connection = True
        protocol, answer = ServerProtocol(max_size=None), self.server.apis.socket()
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        received = "\r\n".join([*lines, "", ""]).encode("latin-1")
        while received:
            protocol.receive_data(received)
            for event in protocol.events_received():
                if not isinstance(event, Frame):
                    protocol.send_response(protocol.accept(event))  # type: ignore[arg-type]
                elif event.opcode in (Opcode.TEXT, Opcode.BINARY):
                    request = Request("WS", self.path, json.loads(bytes(event.data)))
                    self.server.record(request)
                    frames = answer(request) if protocol.close_rcvd is None else []
                    if isinstance(frames, Failure):
                        protocol.send_close(CloseCode.INVALID_DATA, ascii(frames.message)[:120])
                    else:
                        for frame in frames:
                            protocol.send_binary(json.dumps(frame).encode())
            for outgoing in protocol.data_to_send():
                if not outgoing:
                    return
                self.wfile.write(outgoing)
            received = self.request.recv(1 << 16)
