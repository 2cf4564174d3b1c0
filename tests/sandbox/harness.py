"""Starts a sandbox process and a webhook receiver, and builds HTTP clients for the simulated GitHub."""

import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import jwt
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wakeline_sandbox.client import SandboxClient

TOKEN = "made-up-token"
COMMAND = [sys.executable, "-m", "wakeline_sandbox"]
RAW = {"Accept": "application/vnd.github.raw+json"}

# Shared, because loading certificates for each client would take longer than most tests.
_TLS = httpx.create_ssl_context(trust_env=False)


@dataclass
class Running:
    process: subprocess.Popen
    url: str
    control: SandboxClient


def environment(directory, **settings):
    settings = {"address": "127.0.0.1:0", "directory": directory, "token": TOKEN, **settings}
    named = {f"WAKELINE_SANDBOX_{name.upper()}": str(value) for name, value in settings.items()}
    return {"PATH": os.environ["PATH"], **named}


@contextmanager
def running_sandbox(directory, **settings):
    with subprocess.Popen(COMMAND, env=environment(directory, **settings), stdout=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().decode().split()[-1]
            with SandboxClient(url.replace("//", f"//admin:{TOKEN}@")) as control:
                yield Running(process, url, control)
        finally:
            process.terminate()


@contextmanager
def receiving_webhooks():
    """Runs a webhook receiver. Yields its URL and a list that collects each delivery's headers and body."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(202)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/webhooks", received
        finally:
            server.shutdown()


def app_jwt(app, *, issued=-60, expires=540, issuer=None, key=None):
    now = int(time.time())
    claims = {"iat": now + issued, "exp": now + expires, "iss": issuer or str(app.app_id)}
    return jwt.encode(claims, key or _parsed(app.private_key), algorithm="RS256")


@cache
def _parsed(pem):
    return load_pem_private_key(pem.encode(), password=None)


def caller(base_url, token):
    headers = {"Authorization": f"Bearer {token}", "X-GitHub-Api-Version": "2022-11-28"}
    return httpx.Client(base_url=base_url, headers=headers, trust_env=False, timeout=60, verify=_TLS)


def request_token(app, installation_id=None, **narrowing):
    with caller(app.api_url, app_jwt(app)) as as_app:
        path = f"/app/installations/{installation_id or app.installation_id}/access_tokens"
        return as_app.post(path, json=narrowing)


def repository_caller(app, pull, **narrowing):
    token = request_token(app, pull.installation_id, **narrowing).json()["token"]
    return caller(f"{app.api_url}/repos/{pull.repository}", token)


def every_page(github, path):
    response = github.get(path, params={"per_page": 100})
    items = response.json()
    while "next" in response.links:
        response = github.get(response.links["next"]["url"])
        items += response.json()
    return items
