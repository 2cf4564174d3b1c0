"""Builds the events of a model's stream, and has a loopback server replay them to the runtime's client."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wakeline._entry_text_and_media import text_of
from wakeline_runtime.config.agents_schema import Provider
from wakeline_runtime.models.incremental_json import encode_body
from wakeline_runtime.models.provider_client import connect

CHAT, RESPONSES, ANTHROPIC = "chat_completions", "responses", "anthropic_messages"


class _Echo(BaseHTTPRequestHandler):
    """Replays the stream that the request body describes, with no content type."""

    def do_POST(self):
        wanted = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(wanted["status"])
        for name, value in wanted["headers"].items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for piece in wanted["pieces"]:
                self.wfile.write(piece.encode())
                time.sleep(wanted["gap"])
            if wanted["lingers"]:
                self.rfile.read()

    def log_message(self, *arguments):
        pass


@contextmanager
def replaying_server():
    async def reply_to(
        api, *events, raw=None, status=200, headers=None, lingers=False, gap=0, timeout=30, live_text=None
    ):
        """Replays a stream. `raw` replaces the events, `live_text` collects deltas, and `gap` is in seconds."""
        pieces = [sse([each]) for each in events] if status == 200 else [json.dumps(events[0])]
        pieces = pieces if raw is None else [raw]
        body = {"pieces": pieces, "status": status, "lingers": lingers, "gap": gap, "headers": headers or {}}
        provider = Provider(api=api, base_url=f"http://127.0.0.1:{server.server_port}", timeout_seconds=timeout)
        model, live_text = connect(provider, None, {}), [] if live_text is None else live_text
        try:
            return await model.reply(api, encode_body(body), lambda text, flag: live_text.append((text.encode(), flag)))
        finally:
            await model.close()

    with ThreadingHTTPServer(("127.0.0.1", 0), _Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield reply_to
        server.shutdown()


def sse(events):
    return "".join(f": comment\n\ndata: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in events)


def chat(*deltas, finish_reason="stop", usage=None):
    choices = [*({"delta": delta} for delta in deltas), {"delta": None, "finish_reason": finish_reason}]
    counted = [{"choices": [], "usage": usage}] if usage else []
    return [{"choices": []}, *({"choices": [choice]} for choice in choices), *counted, "[DONE]"]


def message(*blocks, stop_reason="end_turn", first=None, last=None, **ending):
    events = [{"type": "message_start", "message": {"usage": first}}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop_reason, **ending}, "usage": last},
        {"type": "message_stop"},
    ]


def item(stage, index, **fields):
    return {"type": f"response.output_item.{stage}", "output_index": index, "item": fields}


def texts(reply):
    return [text_of(entry) for entry in reply.entries]
