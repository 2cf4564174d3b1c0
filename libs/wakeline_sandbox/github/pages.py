"""Plain pages for pull requests, issues and checks, so that the links in a receipt open."""

from collections.abc import Iterable, Iterator
from html import escape

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from wakeline_sandbox.github.records import Check, Repository, Review
from wakeline_sandbox.github.site import fragment
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.settings import is_loopback

EXCERPT_LINES = 4

_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"}
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
article { border: 1px solid #8886; border-radius: 6px; margin: 1rem 0; padding: 0 1rem }
article:target { outline: 2px solid #2f81f7 }
h3 { font-size: 1rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
pre.diff { background: #8882; padding: .5rem }
"""


async def _pull_page(request: Request) -> Response:
    store, repository = _open(request)
    pull = store.pulls.get((repository.id, request.path_params["number"]))
    if pull is None:
        raise HTTPException(404)
    head = pull.current.head_sha
    about = f"{pull.author.login} wants to merge {pull.head_ref} ({head[:12]}) into {pull.base_ref}."
    parts = [
        f"<p>{escape(about)}</p>",
        *(_article(fragment(c), c.author.login, _text(c.body)) for c in store.comments.under(pull.id)),
        *(_review(review) for review in store.reviews.under(pull.id)),
        *(_check(check) for check in store.checks.under((repository.id, head))),
    ]
    return _page(f"{pull.title} · {repository.full_name}#{pull.number}", parts)


async def _issue_page(request: Request) -> Response:
    store, repository = _open(request)
    issue = store.issues.get((repository.id, request.path_params["number"]))
    if issue is None:
        raise HTTPException(404)
    comments = [_article(fragment(c), c.author.login, _text(c.body)) for c in store.comments.under(issue.id)]
    return _page(f"{issue.title} · {repository.full_name}#{issue.number}", [_text(issue.body or ""), *comments])


async def _check_page(request: Request) -> Response:
    store, repository = _open(request)
    check = store.checks.get(request.path_params["id"])
    if check is None or check.repository_id != repository.id:
        raise HTTPException(404)
    return _page(f"{check.name} · {repository.full_name}@{check.head_sha[:12]}", [_check(check)])


def _open(request: Request) -> tuple[Store, Repository]:
    # These pages need no password, so a web site must not reach them by pointing its own name at loopback.
    if not is_loopback(request.headers.get("host", "")):
        raise HTTPException(421)
    store: Store = request.app.state.github.store
    repository = store.repository_ever_named(request.path_params["owner"], request.path_params["repo"])
    if repository is None:
        raise HTTPException(404)
    return store, repository


def _review(review: Review) -> str:
    heading = f"{review.author.login} reviewed {review.commit_id[:12]}"
    return _article(fragment(review), heading, _text(review.body) + "".join(_inline_comments(review)))


def _inline_comments(review: Review) -> Iterator[str]:
    for comment in review.comments:
        excerpt = "\n".join(comment.anchor.diff_hunk.split("\n")[-EXCERPT_LINES:])
        content = f'<pre class="diff">{escape(excerpt)}</pre>{_text(comment.body)}'
        yield _article(fragment(comment), f"{comment.anchor.path}:{comment.anchor.line}", content)


def _check(check: Check) -> str:
    content = "".join(_text(part) for part in (check.title, check.summary, check.text) if part)
    return _article(f"check-{check.id}", f"{check.name}: {check.conclusion or check.status}", content)


def _text(text: str) -> str:
    return f"<pre>{escape(text)}</pre>"


def _article(anchor: str, heading: str, content: str) -> str:
    return f'<article id="{anchor}"><h3>{escape(heading)}</h3>{content}</article>'


def _page(title: str, parts: Iterable[str]) -> Response:
    return HTMLResponse(
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>'
        f"<style>{_STYLE}</style><h1>{escape(title)}</h1>{''.join(parts)}"
        "<footer>This is Wakeline's sandbox. Nothing here is on GitHub.</footer></html>",
        headers=_HEADERS,
    )


ROUTES = [
    Route("/{owner}/{repo}/pull/{number:int}", _pull_page),
    Route("/{owner}/{repo}/issues/{number:int}", _issue_page),
    Route("/{owner}/{repo}/runs/{id:int}", _check_page),
]
