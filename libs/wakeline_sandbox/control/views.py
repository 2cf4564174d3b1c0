"""The true state of the simulation, in the client's terms."""

import re

from wakeline_sandbox import messages
from wakeline_sandbox.github.api.calls import GitHub
from wakeline_sandbox.github.records import Comment, Installation, Pull, Repository, Review
from wakeline_sandbox.github.site import Site
from wakeline_sandbox.github.store import DEVELOPER


def app(github: GitHub) -> messages.App:
    store = github.store
    developer = store.person(DEVELOPER)
    return messages.App(
        api_url=github.site.api,
        app_id=store.app.id,
        slug=store.app.slug,
        installation_id=store.first_installation.id,
        private_key=store.app.private_key,
        webhook_secret=store.app.webhook_secret,
        author=messages.Account(developer.login, developer.id),
    )


def published(github: GitHub, repository: Repository, pull: Pull) -> messages.Published:
    store, site = github.store, github.site
    return messages.Published(
        comments=[comment(site, repository, pull, each) for each in store.comments.under(pull.id)],
        reviews=[_review(site, repository, pull, each) for each in store.reviews.under(pull.id)],
        checks=[
            messages.Check(
                id=check.id,
                name=check.name,
                external_id=check.external_id,
                status=check.status,
                conclusion=check.conclusion,
                title=check.title,
                summary=check.summary,
                html_url=site.check_page(repository, check),
            )
            for check in store.checks.under((repository.id, pull.current.head_sha))
        ],
    )


def comment(site: Site, repository: Repository, pull: Pull, record: Comment) -> messages.Comment:
    html_url = site.place_on_page(repository, pull, record)
    return messages.Comment(record.id, record.author.login, record.body, html_url)


def concerns_installation(exchange: messages.Exchange, installation: Installation) -> bool:
    prefixes = f"/app/installations/{installation.id}/", f"/repos/{installation.account.login}/"
    return exchange.path.startswith(prefixes)


def concerns_pull(exchange: messages.Exchange, repository: Repository, pull: Pull) -> bool:
    """Judged by the path alone, because a request that a fault refused never reached a route."""
    if exchange.time < pull.created_at:
        return False
    prefix = f"/repos/{repository.full_name}/"
    if not exchange.path.startswith(prefix):
        return exchange.path.startswith(f"/app/installations/{repository.installation_id}/")
    numbered = re.match(r"(?:pulls|issues)/(\d+)", exchange.path.removeprefix(prefix))
    return numbered is None or numbered[1] == str(pull.number)


def _review(site: Site, repository: Repository, pull: Pull, review: Review) -> messages.Review:
    return messages.Review(
        id=review.id,
        author=review.author.login,
        state=review.state,
        commit_id=review.commit_id,
        body=review.body,
        html_url=site.place_on_page(repository, pull, review),
        comments=[
            messages.InlineComment(
                id=inline.id,
                path=inline.anchor.path,
                line=inline.anchor.line,
                start_line=inline.anchor.start_line,
                side=inline.anchor.side,
                body=inline.body,
                html_url=site.place_on_page(repository, pull, inline),
            )
            for inline in review.comments
        ],
    )
