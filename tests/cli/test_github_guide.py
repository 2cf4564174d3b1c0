"""docs/github.md, run from top to bottom with the sandbox in the place of GitHub."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.cli_runner import Shell
from wakeline.publisher.v1.service_pb2 import CommentRequest, OpenTaskRequest

GUIDE = (Path(__file__).parents[2] / "docs/github.md").read_text()
FILES = {"csv": "links.csv", "toml": "policy.toml"}


def test_the_guide_works(tenant, tmp_path, monkeypatch):
    sandbox, app, shell = tenant.sandbox, tenant.sandbox.app(), Shell.of(tenant)
    tenant.installation_id = sandbox.install()
    pull = tenant.open(author=sandbox.account("octocat"), deliver=False)
    sandbox.account("hubot")
    sandbox.set_permission(tenant.installation_id, "octocat", "write")
    monkeypatch.chdir(tmp_path)
    Path("app.pem").write_text(app.private_key)
    Path("secret.txt").write_text(app.webhook_secret)
    shell.env |= {"GITHUB_WEBHOOK_SECRET": app.webhook_secret, "GITHUB_TOKEN": sandbox.personal_token()}
    ours = {
        "https://github.com/acme/billing/pull/7": pull.html_url,
        "acme/billing#7": f"{pull.repository}#{pull.number}",
        "acme/billing": pull.repository,
        "--dry-run": f"--dry-run --api-url {app.api_url}",
        "--app-id 12345": f"--app-id {app.app_id} --api-url {app.api_url}",
        "--model openai:gpt-6.2-sol": "--sandbox",
    }

    printed = {}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE):
        if "APPROVAL" in block:
            ours |= a_comment_that_waits(tenant, shell, pull)
        text = replaced(block, ours)
        if language in FILES:
            Path(FILES[language]).write_text(text)
        elif language == "python":
            ran = subprocess.run([sys.executable, "-c", text], env=shell.env, capture_output=True, text=True)
            assert "PUBLICATION_STATUS_PUBLISHED" in ran.stdout, ran.stderr
        else:
            for line, written in zip(text.splitlines(), block.splitlines(), strict=True):
                program, *arguments = shlex.split(line)
                assert program == "wakeline"
                printed[written] = shell("", *arguments)

    assert "Score 2/5" in printed["wakeline review https://github.com/acme/billing/pull/7"]
    assert "completed" in printed["wakeline reviews list --pull-request acme/billing#7"]
    assert "approved by admin" in printed["wakeline reviews approvals approve APPROVAL"]
    assert [check.conclusion for check in sandbox.published(pull).checks] == ["failure", "success"]


def replaced(text, ours):
    return re.sub("|".join(rf"{re.escape(theirs)}\b" for theirs in ours), lambda found: ours[found[0]], text)


def a_comment_that_waits(tenant, shell, pull):
    request = OpenTaskRequest(request_id="guide", repository=pull.repository, number=pull.number, reviewer="review")
    task = tenant.operator.publisher.OpenTask(request).task
    tenant.client(tenant.attach(task)).publisher.Comment(CommentRequest(key="hello", body="Hello."))
    return {"TASK": task.task_id, "APPROVAL": shell.json("reviews approvals")["approvals"][0]["approval_id"]}
