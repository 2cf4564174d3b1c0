"""A model that answers from a script at once, and an MCP server with the tools that the script calls.

It speaks HTTP by itself and parses no conversation, because what it cost would be added to both contenders' times.
"""

import asyncio
import json
import re
import time

from stdio_rpc import answer

NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOLS = [
    # A crash may repeat its call, as it may any of LangGraph's.
    {"name": "read_note", "description": "Reads a note.", "inputSchema": NUMBER, "annotations": {"readOnlyHint": True}},
    {"name": "take_note", "description": "Takes a note away.", "inputSchema": NUMBER},
]


class Server:
    async def listen(self, remarks, notes, last_words):
        """Step N says remark N, and gets note N with the tool on offer. A review reads it from `notes/N.txt`."""
        self.remarks, self.notes, self.last_words, self.received = remarks, notes, last_words, []
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0, limit=2**24)
        return f"http://127.0.0.1:{self.server.sockets[0].getsockname()[1]}"

    async def requests(self):
        """Returns the time and the size of each request that the model received since the last call."""
        received, self.received = self.received, []
        return received

    async def _serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: *(\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                status, kind, reply = self._route(*head.decode().split()[:2], body)
                head = f"HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {len(reply)}\r\n\r\n"
                writer.write((head + reply).encode("ascii"))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def _route(self, method, path, body):
        if method != "POST":
            return "405 Method Not Allowed", "text/plain", ""
        if path == "/chat/completions":
            return "200 OK", *self._complete(body)
        message = json.loads(body)
        if "id" not in message:
            return "202 Accepted", "text/plain", ""
        outcome = self._mcp(message["method"], message.get("params"))
        return "200 OK", "application/json", json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})

    def _complete(self, body):
        self.received.append((time.perf_counter(), len(body)))
        step = body.count(b'"tool_call_id"')
        message, reason = {"role": "assistant", "content": self.last_words}, "stop"
        if not step:
            self.tool = re.search(rb'"(\w*(?:read_note|take_note|read_file))"', body)[1].decode()
        if function := self._function(step):
            call = {"index": 0, "id": f"call_{step}", "type": "function", "function": function}
            remark = self.remarks[step] if step < len(self.remarks) else self.last_words
            message, reason = {**message, "content": remark, "tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 60, "total_tokens": len(body) // 4 + 60}
        reply = {"id": f"reply_{step}", "created": 0, "model": "instant", "usage": usage}
        if b'"stream":true' in body:
            choice = {"index": 0, "delta": message, "finish_reason": reason}
            chunk = json.dumps({**reply, "object": "chat.completion.chunk", "choices": [choice]})
            return "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return "application/json", json.dumps({**reply, "object": "chat.completion", "choices": [choice]})

    def _function(self, step):
        is_review = self.tool == "read_file"
        if step < len(self.remarks):
            arguments = {"path": f"notes/{step}.txt"} if is_review else {"number": step}
            return {"name": self.tool, "arguments": json.dumps(arguments)}
        return is_review and {"name": "submit_review", "arguments": json.dumps({"summary": "Fine.", "score": 5})}

    def _mcp(self, method, parameters):
        match method:
            case "initialize":
                about = {"name": "notes", "version": "1"}
                return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
            case "tools/list":
                return {"result": {"tools": TOOLS}}
            case "tools/call":
                return {
                    "result": {"content": [{"type": "text", "text": self.notes[parameters["arguments"]["number"]]}]}
                }
        return {"error": {"code": -32601, "message": "No such method."}}


async def start():
    return Server()


answer(start)
