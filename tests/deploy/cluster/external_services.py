"""The services around a test cluster: a token issuer, a trace collector, an outbound proxy and an ingress."""

import json
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

import grpc
import httpx
import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from wakeline_cli.host.ports import LOOPBACK

_OF_ONE_HOP = {"connection", "content-encoding", "content-length", "transfer-encoding", "proxy-connection"}


@contextmanager
def serving(answer, certificate=None):
    """Gives the port. `answer` takes a method, a target, headers and a body, and returns an `httpx.Response`."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name.lower(): value for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP}
            response = answer(self.command, self.path, headers, body)
            self.send_response(response.status_code)
            for name, value in response.headers.items():
                if name not in _OF_ONE_HOP:
                    self.send_header(name, value)
            self.send_header("content-length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_CONNECT = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificate.pem_file, certificate.key_file)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Issuer:
    """A token issuer whose claims and roles have other names than Wakeline's defaults."""

    NAME = "https://login.example.test"

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())

    def __call__(self, *_):
        key = json.loads(jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key()))
        return httpx.Response(200, json={"keys": [{**key, "kid": "one", "alg": "ES256"}]})

    def token(self, *, tenant, user, role):
        group = {"member": "developers", "operator": "platform-team"}[role]
        claims = {"iss": self.NAME, "aud": "wakeline", "exp": int(time.time()) + 3600, "sub": user}
        return jwt.encode({**claims, "org": tenant, "groups": [group]}, self._key, "ES256", headers={"kid": "one"})


class Span(NamedTuple):
    service: str
    name: str
    trace_id: bytes
    span_id: bytes
    parent_id: bytes


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, _):  # noqa: N802
        for batch in request.resource_spans:
            (service,) = [each.value.string_value for each in batch.resource.attributes if each.key == "service.name"]
            for span in (span for scope in batch.scope_spans for span in scope.spans):
                self.spans.append(Span(service, span.name, span.trace_id, span.span_id, span.parent_span_id))
        return trace_service_pb2.ExportTraceServiceResponse()

    @contextmanager
    def serving(self, certificate):
        with ThreadPoolExecutor(2) as threads:
            server = grpc.server(threads)
            trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, server)
            credentials = grpc.ssl_server_credentials([(certificate.key.encode(), certificate.pem.encode())])
            port = server.add_secure_port(f"{LOOPBACK}:0", credentials)
            server.start()
            try:
                yield port
            finally:
                server.stop(None).wait()


class Proxy:
    """The only way to the hosts that it knows. It notes every host that it is asked for."""

    def __init__(self, http, routes):
        self.asked = set()
        self._http, self._routes = http, routes

    def __call__(self, method, target, headers, body):
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.asked.add(url.hostname)
        if method == "CONNECT" or url.hostname not in self._routes:
            return httpx.Response(403)
        address = self._routes[url.hostname]
        return self._http.request(
            method, url._replace(netloc=address).geturl(), headers=headers | {"host": address}, content=body
        )


class IngressController:
    """Routes by the cluster's Ingress objects, to one replica after another."""

    def __init__(self, kubelet, default_host):
        self._kubelet, self._default_host = kubelet, default_host
        self._requests = 0

    def __call__(self, method, target, headers, body):
        host, path = headers["host"], urlsplit(target).path
        host = self._default_host if host.startswith(LOOPBACK) else host
        rules = [rule for each in self._kubelet.kubernetes.get("ingresses")["items"] for rule in each["spec"]["rules"]]
        routes = [(rule, route) for rule in rules for route in rule["http"]["paths"]]
        for rule, route in routes:
            matches = path == route["path"] or (route["pathType"] == "Prefix" and path.startswith(route["path"]))
            if rule["host"] == host and matches:
                service = self._kubelet.kubernetes.get("services", route["backend"]["service"]["name"])
                pods = self._kubelet.ready(service["spec"]["selector"]["app.kubernetes.io/component"])
                self._requests += 1
                pod = pods[self._requests % len(pods)]
                url = f"https://{pod.ip}:{pod.ports[route['backend']['service']['port']['name']]}{target}"
                forwarded = {"host": host, "x-forwarded-for": LOOPBACK, "x-forwarded-proto": "https"}
                return self._kubelet.http.request(method, url, headers=headers | forwarded, content=body)
        return httpx.Response(404)
