"""An S3 server on loopback (moto), behind a proxy that logs requests and injects faults."""

import http.client
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

import pytest

from tests.support.servers import LoopbackServer

# It ends with its standard input, so it cannot outlive a test run that was killed.
_MOTO = """
import functools, logging, sys
from moto.server import DomainDispatcherApplication as Dispatcher, ThreadedMotoServer
# Otherwise a third of each request goes on listing moto's own folders.
Dispatcher.get_backend_for_host = functools.cache(Dispatcher.get_backend_for_host)
logging.disable(logging.ERROR)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


@dataclass
class Request:
    method: str
    path: str
    """Decoded, with the bucket and the query."""
    headers: dict
    status: int | None = None

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def access_key(self):
        return self._signed(1)

    @property
    def region(self):
        return self._signed(2)

    def _signed(self, group):
        found = re.search(r"Credential=([^/]+)/\d+/([^/]+)", self.headers.get("authorization", ""))
        return found and found[group]


class Proxy(LoopbackServer):
    """A `pattern` is a regular expression, searched for in "METHOD /bucket/key?query"."""

    def __init__(self, upstream_port):
        super().__init__(_Handler)
        self.upstream_port, self.endpoint = upstream_port, self.url
        self.requests, self.latency, self.most_at_once = [], 0.0, 0
        self.expired = set()
        """Access keys that are answered with ExpiredToken."""
        self.region = None
        """If set, requests signed for another are redirected, as S3 does."""
        self._rules, self._at_once = [], 0
        self._state, self._conditional = threading.Lock(), threading.Lock()

    def on(self, pattern, action, times=None):
        """Call `action(request)` first. It may return a fault, as the methods below do."""
        self._rules.append([pattern, action, float("inf") if times is None else times])

    def fail(self, pattern, status=403, code="AccessDenied", times=None):
        self.on(pattern, lambda _: (status, code), times)

    def drop(self, pattern, when="before", times=1):
        """Cut the connection `before` or `after` the server has acted, or `midway` in its reply."""
        self.on(pattern, lambda _: when, times)

    def heal(self):
        self._rules.clear()

    def seen(self, pattern=""):
        return [request for request in self.requests if re.search(pattern, str(request))]

    def writes(self):
        return self.seen("^(PUT|POST|DELETE) ")

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def _fault(self, request):
        with self._state:
            self.requests.append(request)
            rules = [rule for rule in self._rules if rule[2] and re.search(rule[0], str(request))]
            for rule in rules:
                rule[2] -= 1
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        time.sleep(self.latency)
        with self._state:
            self._at_once -= 1
        if self.region and request.region != self.region:
            return 301, "PermanentRedirect"
        if request.access_key in self.expired:
            return 400, "ExpiredToken"
        return next(filter(None, [action(request) for _, action, _ in rules]), None)

    def _forward(self, method, path, body, headers):
        # S3 tests a condition and writes in one step; moto does not.
        atomic = method == "PUT" and {"if-match", "if-none-match"} & headers.keys()
        upstream = http.client.HTTPConnection("127.0.0.1", self.upstream_port)
        with self._conditional if atomic else nullcontext(), closing(upstream):
            upstream.request(method, path, body, headers)
            reply = upstream.getresponse()
            return reply.status, {k.lower(): v for k, v in reply.getheaders()}, reply.read()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self):
        sent = {name.lower(): value for name, value in self.headers.items()}
        length = int(sent.get("content-length", 0))
        body = self.rfile.read(length)
        request = Request(self.command, unquote(self.path), sent)
        fault = self.server._fault(request) if len(body) == length else "before"
        self.close_connection = isinstance(fault, str)
        if fault == "before":
            return
        if isinstance(fault, tuple):
            # S3 repeats the token in some of its errors.
            token = f"<Token-0>{sent.get('x-amz-security-token')}</Token-0>"
            status, content = fault[0], f"<Error><Code>{fault[1]}</Code>{token}</Error>".encode()
            headers = {"x-amz-bucket-region": self.server.region or "us-east-1"}
        else:
            status, headers, content = self.server._forward(self.command, self.path, body, sent)
        request.status = status
        if fault == "after":
            return
        self.send_response_only(status)
        for name, value in ({"content-length": len(content)} | headers).items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "midway" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = _answer


@cache
def _client(port):
    import boto3

    endpoint = f"http://127.0.0.1:{port}"
    return boto3.Session("testing", "testing").client("s3", "us-east-1", endpoint_url=endpoint)


class S3(Proxy):
    """A fresh bucket at `url`. Only Strandline's requests pass the proxy: `client`'s do not."""

    def __init__(self, upstream_port):
        super().__init__(upstream_port)
        self.bucket = f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.bucket}"
        assert self._forward("PUT", f"/{self.bucket}", b"", {})[0] == 200

    @property
    def env(self):
        """The whole environment for a subprocess."""
        return os.environ | {"AWS_ENDPOINT_URL": self.endpoint}

    @property
    def client(self):
        return _client(self.upstream_port)

    def put(self, key, content, **options):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=content, **options)

    def get(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def listing(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket)
        return [each["Key"] for page in pages for each in page.get("Contents", [])]

    def unfinished_uploads(self):
        return self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])

    def gdal(self):
        """A context in which rasterio opens this bucket's s3:// URLs."""
        import rasterio

        host = self.endpoint.removeprefix("http://")
        return rasterio.Env(AWS_S3_ENDPOINT=host, AWS_HTTPS="NO", AWS_VIRTUAL_HOSTING="FALSE")


@pytest.fixture(scope="session")
def moto_port():
    """One server for each pytest process, on a port of the system's choosing."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _MOTO], **pipes) as server:
        yield int(server.stdout.readline())


@pytest.fixture
def s3(moto_port, monkeypatch, tmp_path):
    """A fresh bucket, with this process's environment pointing at it."""
    with S3(moto_port) as bucket:
        monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.endpoint)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws-config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "aws-credentials"))
        yield bucket
