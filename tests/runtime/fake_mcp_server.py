"""A fake MCP server, which the test profiles call `desk`. It records its tool calls, and can block them."""

import gzip
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_IDEMPOTENT = {"look": True, "look_slowly": True, "post": False, "post_slowly": False}


class FakeMcpServer:
    """An MCP server whose tools return their name and `text`, `repeat` times. Slow tools wait for `release`."""

    def __enter__(self):
        self.reset()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.desk = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/mcp"
        return self

    def __exit__(self, *_):
        self.release.set()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.calls, self.release = [], threading.Event()
        self.compresses = False
        # Whether the idempotent tools also declare that they only read.
        self.looks_are_reads = False
        # By name, the schemas of further tools, and the arguments of each call.
        self.schemas, self.arguments = {}, []
        # Each call's `_meta`.
        self.metas = []

    def answer(self, method, parameters):
        if method == "initialize":
            about = {"name": "desk", "version": "1"}
            return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
        if method == "tools/list":
            tools = [
                {
                    "name": name,
                    "inputSchema": {"type": "object"},
                    "annotations": {
                        "idempotentHint": is_idempotent,
                        "readOnlyHint": is_idempotent and self.looks_are_reads,
                    },
                }
                for name, is_idempotent in _IDEMPOTENT.items()
            ]
            return {"tools": tools + [{"name": name, "inputSchema": each} for name, each in self.schemas.items()]}
        if method == "tools/call":
            name, arguments, release = parameters["name"], parameters.get("arguments") or {}, self.release
            self.metas.append(parameters.get("_meta"))
            self.calls.append(name)
            self.arguments.append(arguments)
            if name.endswith("slowly"):
                release.wait(60)
            text = f"{name} {arguments.get('text', 'done') * arguments.get('repeat', 1)}"
            return {"content": [{"type": "text", "text": text}]}
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with suppress(ConnectionError, ValueError):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if "id" not in message:
                self._send(202)
                return
            result = self.server.desk.answer(message["method"], message.get("params"))
            outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
            self._send(200, json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}).encode())

    def do_GET(self):
        self._send(405)

    def _send(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        if self.server.desk.compresses:
            self.send_header("content-encoding", "gzip")
            body = gzip.compress(body)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
