"""Times PR-Agent's review of a diff, on a model that answers at once. Both run in a network that has only loopback."""

import json
import os
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from stdio_rpc import answer

FINDING = "The total is one too high."
REVIEW = f"""review:
  security_concerns: "No"
  key_issues_to_review:
    - {{relevant_file: billing.py, issue_header: Bug, issue_content: {FINDING}, start_line: 2, end_line: 2}}
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(self.rfile.read(int(self.headers["content-length"])).decode())
        choice = {"index": 0, "message": {"role": "assistant", "content": REVIEW}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "reply", "created": 0, "model": "instant", "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


class Reviewer:
    def __init__(self, environment):
        self.command = Path(environment, "bin", "pr-agent")
        self.model = HTTPServer(("127.0.0.1", 0), Model)
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        # LiteLLM ships the prices and the tokenizer that would otherwise be downloaded.
        (tokenizers,) = Path(environment).glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
        self.variables = os.environ | {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "TIKTOKEN_CACHE_DIR": str(tokenizers),
            "CONFIG__MODEL": "gpt-4.1",
            "OPENAI__KEY": "made-up",
            "OPENAI__API_BASE": f"http://127.0.0.1:{self.model.server_port}/v1",
        }

    async def review(self, repository, diff_file):
        """Returns the command's seconds, and the requests that the model received."""
        self.model.requests = []
        began = time.perf_counter()
        done = self._run(["--diff-file", diff_file, "review"], repository)
        seconds = time.perf_counter() - began
        assert FINDING in done.stdout, done.stderr[-2000:]
        return seconds, self.model.requests

    def _run(self, arguments, folder):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 200}
        return subprocess.run([self.command, *arguments], cwd=folder, env=self.variables, **options)


async def start(environment):
    return Reviewer(environment)


answer(start)
