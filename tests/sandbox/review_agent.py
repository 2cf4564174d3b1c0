"""A minimal agent loop on the real OpenAI SDK, with fake publisher tools backed by a sandbox pull request."""

import json
import re
from urllib.parse import quote

from tests.sandbox.harness import RAW, every_page

TOOLS = ("read_pull_request", "read_file", "begin_review", "submit_review")
MAX_MODEL_CALLS = 200


class Tools:
    """Fake publisher tools. Like the real ones, they omit result fields that have default values."""

    def __init__(self, github, pull, *, files_per_page=100, lines_per_page=1000):
        self._github, self._pull = github, pull
        self._files_per_page, self._lines_per_page = files_per_page, lines_per_page
        self.calls = []
        self.overrides = {}
        self.assessment = None

    def call(self, name, arguments):
        self.calls.append((name, arguments))
        result = self.overrides.get(name) or getattr(self, name)(**arguments)
        return result if isinstance(result, str) else json.dumps(_without_defaults(result))

    def read_pull_request(self, section, page_token=None):
        if section == "metadata":
            return {"head_sha": self._pull.head_sha, "pull_request": {"number": self._pull.number}}
        listed = every_page(self._github, f"/pulls/{self._pull.number}/files")
        files = [
            {"path": file["filename"], "patch_missing": "patch" not in file}
            | {key: file.get(key) for key in ("status", "additions", "deletions", "patch")}
            for file in listed
        ]
        start = int(page_token or 0)
        end = start + self._files_per_page
        more = end < len(files) and str(end)
        return {"head_sha": self._pull.head_sha, "files": files[start:end], "next_page_token": more}

    def read_file(self, path, side, start_line):
        assert side == "head"
        raw = self._github.get(f"/contents/{quote(path)}", params={"ref": self._pull.head_sha}, headers=RAW)
        lines = re.findall(r"[^\n]*\n|[^\n]+", raw.content.decode(errors="replace"))
        end = start_line - 1 + self._lines_per_page
        return {
            "path": path,
            "content": "".join(lines[start_line - 1 : end]),
            "next_start_line": end < len(lines) and end + 1,
        }

    def begin_review(self, head_sha):
        assert head_sha == self._pull.head_sha
        return {"receipt": {"status": "published"}}

    def submit_review(self, head_sha, assessment):
        self.assessment = assessment
        comments = [{key: found[key] for key in ("path", "line", "body")} for found in assessment["findings"]]
        review = {
            "commit_id": head_sha,
            "event": "COMMENT",
            "body": assessment["summary"],
            "comments": comments,
        }
        self._github.post(f"/pulls/{self._pull.number}/reviews", json=review).raise_for_status()
        return {"receipt": {"status": "published"}}


def run_agent(model, tools, *, names=TOOLS, prefix="", stream=False, prompt="Review pull request o/r#1.", system=""):
    """Runs the agent loop until the model stops calling tools, and returns all completions."""
    offered = [{"type": "function", "function": {"name": prefix + name}} for name in names]
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": prompt}]
    completions = []
    while len(completions) < MAX_MODEL_CALLS:
        request = {"model": "stand-in", "messages": messages, "tools": offered}
        if stream:
            with model.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                completions.append(events.get_final_completion())
        else:
            completions.append(model.chat.completions.create(**request))
        message = completions[-1].choices[0].message
        if not message.tool_calls:
            return completions
        messages.append(message.to_dict())
        for call in message.tool_calls:
            result = tools.call(call.function.name.removeprefix(prefix), json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    raise AssertionError("The model never finished.")


def _without_defaults(value):
    if isinstance(value, dict):
        return {key: _without_defaults(item) for key, item in value.items() if item}
    return [_without_defaults(item) for item in value] if isinstance(value, list) else value
