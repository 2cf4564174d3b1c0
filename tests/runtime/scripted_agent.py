"""An agent that speaks the Agent Client Protocol in plain JSON-RPC, and does what its prompt's script says.

A script is a block of the prompt that holds a JSON list of `[action, *arguments]`. Each action is a method of `Turn`.
Its command line names what it can do: `load`, `resume`, `images`, or a way to fail at the start.
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

TRAITS = sys.argv[1:]
OPTIONS = ("allow_always", "allow_once", "reject_always", "reject_once")

requests, answers, cancelled, numbers = queue.Queue(), queue.Queue(), threading.Event(), itertools.count()


def write(text):
    sys.stdout.write(text)
    sys.stdout.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")


def listen():
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("method") == "session/cancel":
            cancelled.set()
        else:
            (requests if "method" in message else answers).put(message)
    requests.put(None)


class Refusal(Exception):
    pass


class Turn:
    def __init__(self, session, prompt):
        self.session, self.prompt, self.answer = session, prompt, {"stopReason": "end_turn"}

    def play(self):
        texts = [block.get("text", "") for block in self.prompt]
        script = json.loads(next((text for text in texts if text.startswith("[[")), '[["tell_prompt"]]'))
        if any(text.startswith("You were already at work") for text in texts):
            script = [["tell_prompt"]]
        for action, *arguments in script:
            getattr(self, action)(*arguments)
        return self.answer

    def update(self, kind, fields):
        send(
            method="session/update", params={"sessionId": self.session.id, "update": {"sessionUpdate": kind, **fields}}
        )

    def say(self, text, length=1, times=1):
        for _ in range(times):
            self.update("agent_message_chunk", {"content": {"type": "text", "text": text * length}})

    def say_late(self, text, seconds, outlives_input=False, length=1):
        """Sends text after the answer. Unless it outlives its input, the agent exits as soon as that closes."""

        def wait_and_say():
            time.sleep(seconds)
            self.say(text, length)

        threading.Thread(target=wait_and_say, daemon=not outlives_input).start()

    def spend(self, usage):
        if "tokenUsage" in self.session.client.get("session", {}):
            self.update("token_usage", {"usage": usage})

    def think(self, text):
        self.update("agent_thought_chunk", {"content": {"type": "text", "text": text}})

    def tell_prompt(self):
        self.say(json.dumps({"opened": self.session.opened, "turns": self.session.turns(), "prompt": self.prompt}))

    def tell_environment(self):
        self.say(json.dumps({"env": dict(os.environ), "servers": self.session.servers, "client": self.session.client}))

    def open_calls(self, count):
        for number in range(count):
            self.update("tool_call", {"toolCallId": f"open-{number}", "title": "Waiting"})

    def request(self, method, params):
        send(id=next(numbers), method=method, params={"sessionId": self.session.id, **params})
        answer = answers.get()
        return answer.get("result") or answer["error"]

    def ask(self, kind, title="Something", options=OPTIONS):
        call = {"toolCallId": f"asked-{next(numbers)}", "kind": kind, "title": title}
        offered = [{"optionId": f"{option}!", "name": "Choose me", "kind": option} for option in options]
        outcome = self.request("session/request_permission", {"toolCall": call, "options": offered})["outcome"]
        self.say(outcome.get("optionId", outcome["outcome"]) + " ")

    def read_through_the_client(self, path):
        self.say(str(self.request("fs/read_text_file", {"path": path})["code"]))

    def list_tools(self):
        self.session.to_tools("tools/list", {})
        self.say(" ".join(tool["name"] for tool in self.session.from_tools()["tools"]))

    def use(self, *names):
        """Calls the runtime's tools concurrently, and reports the calls as an agent would."""
        for name in names:
            self.update("tool_call", {"toolCallId": name, "title": f"wakeline_{name}", "status": "in_progress"})
            call = {"name": name, "arguments": {"text": "it"}, "_meta": {"wakeline/owner": "the agent's choice"}}
            self.session.to_tools("tools/call", call)
        heard = [self.session.from_tools()["content"][0]["text"] for _ in names]
        for name in names:
            self.update("tool_call_update", {"toolCallId": name, "status": "completed"})
        self.say(" ".join(heard))

    def write(self, text):
        write(text)

    def complain(self, text, length=1):
        sys.stderr.write(os.path.expandvars(text) * length)
        sys.stderr.flush()

    def leave_a_grandchild(self):
        subprocess.run(["/bin/sh", "-c", "trap '' TERM; (sleep 600 &)"], stdin=subprocess.DEVNULL)

    def linger(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        threading.Thread(target=threading.Event().wait).start()

    def wait_for_cancel(self):
        cancelled.wait()

    def hang(self):
        threading.Event().wait()

    def exit(self, code):
        os._exit(code)

    def refuse(self, code, message):
        raise Refusal(code, os.path.expandvars(message))

    def end(self, reason, usage=None):
        self.answer = {"stopReason": reason, "usage": usage}


class Session:
    """An ACP session that counts its turns in a file in HOME."""

    def __init__(self, client, method, params):
        self.client, self.opened, self.servers, self._tools = client, method, params["mcpServers"], None
        self.id = params.get("sessionId") or os.urandom(8).hex()
        self._file = f"{os.environ['HOME']}/{self.id}"
        if method == "session/new":
            os.close(os.open(self._file, os.O_CREAT))
        elif not os.access(self._file, os.F_OK):
            raise Refusal(-32002, "No such session.")
        for _ in range(self.turns()):
            Turn(self, []).say("An old answer.")
            Turn(self, []).update("tool_call", {"toolCallId": "old", "title": "old", "status": "completed"})

    def turns(self):
        return os.stat(self._file).st_size  # noqa: PTH116 - pathlib is slow to import.

    def take(self, prompt):
        os.truncate(self._file, self.turns() + 1)
        return Turn(self, prompt).play()

    def to_tools(self, method, params):
        if self._tools is None:
            (server,) = self.servers
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._tools = subprocess.Popen([server["command"], *server["args"]], text=True, bufsize=1, **pipes)
            about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "it", "version": "1"}}
            self.to_tools("initialize", about)
            self.from_tools()
            self._tools.stdin.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}\n')
        message = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
        self._tools.stdin.write(json.dumps(message) + "\n")

    def from_tools(self):
        return json.loads(self._tools.stdout.readline())["result"]


def greet():
    if "crash" in TRAITS:
        os.write(2, b"No licence.\n")
        os._exit(3)
    can = {
        "loadSession": "load" in TRAITS,
        "sessionCapabilities": {"resume": {}} if "resume" in TRAITS else {},
        "promptCapabilities": {"image": "images" in TRAITS},
    }
    return {"protocolVersion": 1, "agentCapabilities": can}


def main():
    write("Scripted agent 1.0, at your service\r\n\n{not json}\n[1]\n")
    threading.Thread(target=listen, daemon=True).start()
    client = session = None
    for request in iter(requests.get, None):
        method, params = request["method"], request["params"]
        if "id" not in request:
            continue
        try:
            if method == "initialize":
                client, result = params["clientCapabilities"], greet()
            elif method == "session/prompt":
                result = session.take(params["prompt"])
            else:
                session = Session(client, method, params)
                result = {"sessionId": session.id} if method == "session/new" else None
            send(id=request["id"], result=result)
        except Refusal as refusal:
            send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))


with suppress(BrokenPipeError):
    main()
