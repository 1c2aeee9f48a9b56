"""A private MinIO on loopback, and a proxy in front of it that injects faults."""
import contextlib
import http.client
import http.server
import os
import re
import secrets
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from support.launch import started

MINIO = os.environ.get("TGEN_MINIO")  # the server's program: "$(./dev env s3)/bin/minio"
REGION = "eu-test-1"


class Server:
    def __init__(self, port: int):
        self.port, self.pid = port, 0
        self.url = f"http://127.0.0.1:{port}"
        self.key, self.secret = "tester", secrets.token_urlsafe(20) + "/+"

    def environment(self, **changes: str) -> Dict[str, str]:
        """All that a client needs, in place of whatever account the user has."""
        blanked = {name: "" for name in os.environ if name.startswith("AWS_")}
        return {**blanked, "AWS_ENDPOINT_URL": self.url, "AWS_REGION": REGION,
                "AWS_ACCESS_KEY_ID": self.key, "AWS_SECRET_ACCESS_KEY": self.secret,
                "AWS_EC2_METADATA_DISABLED": "true", **changes}

    def client(self, service: str = "s3") -> Any:
        import boto3
        import botocore.config
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        config = botocore.config.Config(proxies={}, s3={"addressing_style": "path"},
                                        max_pool_connections=32)
        return boto3.client(service, endpoint_url=self.url, region_name=REGION, config=config,
                            aws_access_key_id=self.key, aws_secret_access_key=self.secret)

    def is_ready(self) -> bool:
        with contextlib.suppress(OSError), contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False


@contextlib.contextmanager
def private_server(folder: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = Server(probe.getsockname()[1])
    settings = {"MINIO_ROOT_USER": server.key, "MINIO_ROOT_PASSWORD": server.secret,
                "MINIO_SITE_REGION": REGION, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off",
                "MINIO_CALLHOME_ENABLE": "off", "MINIO_CI_CD": "on", "HOME": str(folder)}
    argv = [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{server.port}", folder / "data"]
    with open(folder / "log", "w") as log, started(argv, settings, stdout=log,
                                                   stderr=subprocess.STDOUT) as process:
        server.pid = process.pid
        deadline = time.monotonic() + 120
        while not server.is_ready():
            assert process.poll() is None and time.monotonic() < deadline, (
                (folder / "log").read_text())
            time.sleep(0.1)
        yield server


class Exchange(NamedTuple):
    """A request at the proxy. A fault answers it, with or without asking the server."""
    line: str  # "PUT /bucket/key?partNumber=1&uploadId=..."
    forward: Callable[[], Tuple[int, Dict[str, str], bytes]]
    answer: Callable[[int, Dict[str, str], bytes], None]


Fault = Callable[[Exchange], None]


def error(status: int, code: str, message: str = "planted") -> Fault:
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
    return lambda exchange: exchange.answer(status, {}, body)


def hang_up(exchange: Exchange) -> None:
    """The server never sees the request."""


def lose_reply(exchange: Exchange) -> None:
    exchange.forward()


def cut_reply(exchange: Exchange) -> None:
    status, headers, body = exchange.forward()
    exchange.answer(status, headers, body[:len(body) // 2])


def swallow(exchange: Exchange) -> None:
    """The server never sees the request, but the client hears of success."""
    exchange.answer(200, {"ETag": '"0"'}, b"")


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Proxy"

    def forward(self, body: bytes) -> Tuple[int, Dict[str, str], bytes]:
        with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", self.server.target)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            reply = connection.getresponse()
            kept = {name.title(): value for name, value in reply.getheaders()
                    if name.lower() in ("etag", "content-length", "content-range")}
            return reply.status, kept, reply.read()

    def answer(self, status: int, headers: Dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(size)
        line = f"{self.command} {self.path}" + " copy" * ("x-amz-copy-source" in self.headers)
        fault = self.server.note(line) if len(body) == size else hang_up
        if fault:
            fault(Exchange(line, lambda: self.forward(body), self.answer))
            self.close_connection = True
        else:
            self.answer(*self.forward(body))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *unused: Any) -> None:
        pass


class Proxy(http.server.ThreadingHTTPServer):
    """For `with Proxy(server) as proxy:`. With a file of a key and certificate, it speaks TLS."""
    request_queue_size = 128

    def __init__(self, server: Server, certificate: Optional[Path] = None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = server.port
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.lines: List[str] = []
        self.planted: List[Tuple[str, List[Optional[Fault]]]] = []
        self.connections: List[Any] = []
        self.lock = threading.Lock()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def plant(self, pattern: str, *faults: Optional[Fault]) -> None:
        """The next requests that match meet these faults, one each. None lets one pass."""
        self.planted.append((pattern, list(faults)))

    def note(self, line: str) -> Optional[Fault]:
        with self.lock:
            self.lines.append(line)
            for pattern, faults in self.planted:
                if faults and re.search(pattern, line):
                    return faults.pop(0)
        return None

    def count(self, pattern: str) -> int:
        return sum(bool(re.search(pattern, line)) for line in self.lines)

    def settle(self) -> None:
        """Waits until the requests of clients that have gone have been dealt with."""
        while self.connections:
            time.sleep(0.01)

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.connections.append(request)
        try:
            super().finish_request(request, client_address)
        finally:
            self.connections.remove(request)

    def unmet(self) -> List[str]:
        return [pattern for pattern, faults in self.planted if faults]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients are killed, and hang up."""

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()
