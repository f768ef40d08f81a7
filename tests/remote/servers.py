"""moto's S3 server, and a proxy in front of it that counts requests and makes trouble."""

import contextlib
import dataclasses
import http.client
import http.server
import subprocess
import sys
import threading
import time
from urllib.parse import unquote

KEY_ID, SECRET, TOKEN = "AKIDOFTHETESTS", "secret-of-the-tests", "token-of-the-tests"

_MOTO = """
import logging, sys, threading
from moto.server import create_backend_app
from werkzeug.serving import make_server
logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, create_backend_app("s3"), threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def running_moto(environment):
    """Yields its port. It ends with this process, whose pipe it reads."""
    command = [sys.executable, "-c", _MOTO]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def uploader_for(port):
    import botocore.config
    import botocore.session

    return botocore.session.Session().create_client(
        "s3",
        "us-east-1",
        endpoint_url=f"http://127.0.0.1:{port}",
        aws_access_key_id=KEY_ID,
        aws_secret_access_key=SECRET,
        config=botocore.config.Config(proxies={}, defaults_mode="legacy"),
    )


@dataclasses.dataclass
class Request:
    method: str
    path: str
    headers: dict
    # How many requests for the same thing came before it.
    repeats: int
    sent: int = 0


@dataclasses.dataclass
class Trouble:
    delay: float = 0
    status: int | None = None
    body: bytes = b""
    headers: tuple = ()
    # Send half of the body, and hang up.
    cuts_body: bool = False
    dropped_headers: tuple = ()
    ignores_range: bool = False
    # The most keys in a page of a listing.
    page_size: int | None = None
    # Answer nothing until the proxy is reset.
    hangs: bool = False


class Proxy(http.server.ThreadingHTTPServer):
    """`trouble` gets each `Request`, and may return a `Trouble`."""

    request_queue_size = 512
    daemon_threads = True

    def __init__(self, upstream_port, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls is not None:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.upstream_port, self.lock = upstream_port, threading.Lock()
        self.released = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self, trouble=lambda request: None):
        self.released.set()
        self.trouble, self.released = trouble, threading.Event()
        self.requests, self.in_flight, self.most_in_flight = [], set(), 0

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()

    def wait_for(self, condition):
        """Gives up after ten seconds, which the test's assertions then show."""
        deadline = time.monotonic() + 10
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)

    @property
    def gets(self):
        return [request for request in self.requests if request.method == "GET"]

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        proxy, headers = self.server, {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(self.path), headers, 0)
        with proxy.lock:
            request.repeats = sum(_subject(each) == _subject(request) for each in proxy.requests)
            proxy.requests.append(request)
            (in_flight := proxy.in_flight).add(self)
            proxy.most_in_flight = max(proxy.most_in_flight, len(in_flight))
        trouble = proxy.trouble(request) or Trouble()
        if trouble.hangs:
            proxy.released.wait()
            self.close_connection = True
            return
        time.sleep(trouble.delay)
        status, found, body = self._answer(request, trouble)
        in_flight.discard(self)
        self.send_response_only(status)
        for name, value in found:
            if name.lower() not in ("connection", *trouble.dropped_headers):
                self.send_header(name, value)
        self.end_headers()
        if trouble.cuts_body:
            body, self.close_connection = body[: len(body) // 2], True
        request.sent = len(body)
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def _answer(self, request, trouble):
        if trouble.status:
            return (
                trouble.status,
                [("Content-Length", len(trouble.body)), *trouble.headers],
                trouble.body,
            )
        # The proxy is also a plain web server for the buckets, which moto opens only to a signer.
        signature = f"AWS4-HMAC-SHA256 Credential={KEY_ID}/0/us-east-1/s3/aws4_request"
        headers = request.headers | {"authorization": signature}
        if trouble.ignores_range:
            headers.pop("range", None)
        path = self.path + (f"&max-keys={trouble.page_size}" if trouble.page_size else "")
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        with contextlib.closing(upstream):
            upstream.request(self.command, path, headers=headers)
            response = upstream.getresponse()
            return response.status, response.getheaders(), response.read()

    def log_message(self, *arguments):
        pass


def _subject(request):
    """The same for a request and for its retry, which may resume the body."""
    return request.method, request.path, request.headers.get("range", "").partition("-")[2]
