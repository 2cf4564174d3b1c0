"""Builds the GitHub App manifest (permissions and events), and a link to GitHub's prefilled registration form."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from wakeline_cli.errors import BadInput

WEBHOOK_PATH = "/webhooks/github"

PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
}
EVENTS = [
    *("check_run", "check_suite", "issue_comment", "issues", "merge_group"),
    *("pull_request", "pull_request_review_comment", "pull_request_review_thread", "repository"),
]

_PLACEHOLDER = "https://wakeline.example.com"


def manifest_for(name: str, public_url: str | None, *, resolve_threads: bool) -> dict[str, Any]:
    """Returns the App's manifest. Without a public URL, its webhook is disabled."""
    base = _site(public_url, "--public-url").removesuffix(WEBHOOK_PATH) if public_url else _PLACEHOLDER
    return {
        "name": name,
        "description": "Reviews pull requests, and publishes each review once.",
        "url": base,
        "hook_attributes": {"url": base + WEBHOOK_PATH, "active": public_url is not None},
        "public": False,
        "default_permissions": PERMISSIONS | ({"contents": "write"} if resolve_threads else {}),
        "default_events": EVENTS,
    }


def registration_link(manifest: dict[str, Any], github_url: str, organization: str | None) -> str:
    hook = manifest["hook_attributes"]
    query = {
        **{key: manifest[key] for key in ("name", "description", "url")},
        "public": "false",
        "webhook_active": str(hook["active"]).lower(),
        **({"webhook_url": hook["url"], "events[]": manifest["default_events"]} if hook["active"] else {}),
        **manifest["default_permissions"],
    }
    account = f"/organizations/{quote(organization, safe='')}" if organization else ""
    return f"{_site(github_url, '--github-url')}{account}/settings/apps/new?{urlencode(query, True, quote_via=quote)}"


def _site(url: str, option: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("https", "http") and parts.hostname and url.isprintable():
            return url.rstrip("/")
    except ValueError:
        pass
    raise BadInput(f"{option} takes a URL that begins with https://.")
