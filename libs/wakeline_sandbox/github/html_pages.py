"""Simple HTML pages for simulated pull requests, issues and checks, so that links to published reviews work."""

import hmac
import re
from collections.abc import Iterable, Iterator
from html import escape
from typing import TypeVar

from markdown_it import MarkdownIt
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wakeline_sandbox.github.records import Check, Comment, Issue, Repository, Review
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import Site, fragment
from wakeline_sandbox.settings import is_loopback

EXCERPT_LINES = 4

_R = TypeVar("_R", bound=Issue | Check)

_NO_PAGE = "There is no such page, or the link lacks its key. `wakeline console` shows every review."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.55 Inter, system-ui, sans-serif; overflow-wrap: anywhere }
body { max-width: 54rem; margin: 0 auto; padding: 1rem 1rem 4rem }
body > small { display: block; margin-bottom: 1.5rem; padding: .5rem 1rem; border-radius: 6px; background: #d4a72c26 }
h1 { margin: 0; font-size: 1.6rem; font-weight: 500 }
h1 + p { margin: .25rem 0 1.5rem; opacity: .75 }
h2 { font-size: 1.2rem }
article { border: 1px solid #8885; border-radius: 6px; margin: 1rem 0; padding: 0 1rem; overflow: hidden }
article:target { outline: 2px solid #2f81f7 }
article > header { margin: 0 -1rem; padding: .5rem 1rem; background: #8881; border-bottom: 1px solid #8885 }
a { color: light-dark(#0a5fd0, #6cb0ff) }
code, pre { font: .85rem/1.6 ui-monospace, monospace }
code { padding: .1em .3em; border-radius: 4px; background: #8882 }
pre { overflow-x: auto; padding: .5rem 1rem; background: #8881 }
pre code { padding: 0; background: none }
.diff { margin: 0 -1rem; padding: 0; background: none; border-bottom: 1px solid #8885 }
.diff > * { display: block; padding: 0 1rem; text-decoration: none }
ins { background: #2ea04326 }
del { background: #f8514926 }
"""
# A trailing HTML comment is hidden, as on GitHub. All other HTML is escaped, which prevents injection.
_LAST_COMMENT = re.compile(r"^<!--[^\n]*-->\s*\Z", re.MULTILINE)
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
)


async def _pull_page(request: Request) -> Response:
    store, repository = _find_repository(request)
    pull = _require_key(request, store.pulls.get((repository.id, request.path_params["number"])))
    head = pull.current.head_sha
    about = f"{pull.author.login} wants to merge {pull.head_ref} ({head[:12]}) into {pull.base_ref}."
    parts = [
        f"<p>{escape(about)}</p>",
        *map(_comment, store.comments.under(pull.id)),
        *(_review(review) for review in store.reviews.under(pull.id)),
        *(_check(check) for check in store.checks.under((repository.id, head))),
    ]
    return _page(f"{pull.title} · {repository.full_name}#{pull.number}", parts)


async def _issue_page(request: Request) -> Response:
    store, repository = _find_repository(request)
    issue = _require_key(request, store.issues.get((repository.id, request.path_params["number"])))
    comments = map(_comment, store.comments.under(issue.id))
    return _page(f"{issue.title} · {repository.full_name}#{issue.number}", [_text(issue.body or ""), *comments])


async def _check_page(request: Request) -> Response:
    store, repository = _find_repository(request)
    check = _require_key(request, store.checks.get(request.path_params["id"]))
    if check.repository_id != repository.id:
        raise HTTPException(404, _NO_PAGE)
    return _page(f"{check.name} · {repository.full_name}@{check.head_sha[:12]}", [_check(check)])


def _find_repository(request: Request) -> tuple[Store, Repository]:
    # Check the Host header to block DNS rebinding.
    if not is_loopback(request.headers.get("host", "")):
        raise HTTPException(421)
    store: Store = request.app.state.github.store
    repository = store.repository_ever_named(request.path_params["owner"], request.path_params["repo"])
    if repository is None:
        raise HTTPException(404, _NO_PAGE)
    return store, repository


def _require_key(request: Request, record: _R | None) -> _R:
    """Returns the record if the URL has the right `key`. Otherwise responds 404, as if the page did not exist."""
    site: Site = request.app.state.github.site
    key = request.query_params.get("key", "").encode()
    if record is None or not hmac.compare_digest(key, site.page_key(record).encode()):
        raise HTTPException(404, _NO_PAGE)
    return record


def _comment(comment: Comment) -> str:
    return _article(fragment(comment), f"{comment.author.login} commented", _text(comment.body))


def _review(review: Review) -> str:
    heading = f"{review.author.login} reviewed {review.commit_id[:12]}"
    return _article(fragment(review), heading, _text(review.body) + "".join(_inline_comments(review)))


def _inline_comments(review: Review) -> Iterator[str]:
    for comment in review.comments:
        excerpt = "".join(map(_diff_line, comment.anchor.diff_hunk.split("\n")[-EXCERPT_LINES:]))
        content = f'<pre class="diff">{excerpt}</pre>{_text(comment.body)}'
        yield _article(fragment(comment), f"{comment.anchor.path}:{comment.anchor.line}", content)


def _diff_line(line: str) -> str:
    tag = {"+": "ins", "-": "del"}.get(line[:1], "span")
    return f"<{tag}>{escape(line)}</{tag}>"


def _check(check: Check) -> str:
    content = "".join(_text(part) for part in (check.title, check.summary, check.text) if part)
    if (check.details_url or "").startswith(("http://", "https://")):
        content += f'<p><a href="{escape(check.details_url or "")}">Details</a></p>'
    return _article(f"check-{check.id}", f"The check {check.name}: {check.conclusion or check.status}", content)


def _text(text: str) -> str:
    return str(_MARKDOWN.render(_LAST_COMMENT.sub("", text)))


def _article(anchor: str, heading: str, content: str) -> str:
    return f'<article id="{anchor}"><header>{escape(heading)}</header>{content}</article>'


def _page(title: str, parts: Iterable[str]) -> Response:
    return HTMLResponse(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{_STYLE}</style>'
        "<small>This is Wakeline's sandbox. Nothing here is on GitHub.</small>"
        f"<h1>{escape(title)}</h1>{''.join(parts)}</html>",
        headers=_HEADERS,
    )


ROUTES = [
    Route("/{owner}/{repo}/pull/{number:int}", _pull_page),
    Route("/{owner}/{repo}/issues/{number:int}", _issue_page),
    Route("/{owner}/{repo}/runs/{id:int}", _check_page),
]
