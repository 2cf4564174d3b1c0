"""Converts the simulated GitHub's stored records and request log into control API responses."""

import re

from wakeline_sandbox import control_types
from wakeline_sandbox.github import review_threads
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.records import Check, Comment, Installation, Issue, Pull, Repository, Review
from wakeline_sandbox.github.store import DEVELOPER
from wakeline_sandbox.github.urls import DOWNLOAD_PREFIX, Site

_REPOSITORY_PATH = re.compile(
    rf"(?:(?:/repos|{DOWNLOAD_PREFIX})/(?P<name>[^/]+/[^/]+)|/repositories/(?P<id>\d+))"
    r"(?:/(?:pulls|issues)/(?P<number>\d+))?"
)


def app(github: GitHub) -> control_types.App:
    store = github.store
    developer = store.person(DEVELOPER)
    return control_types.App(
        api_url=github.site.api,
        app_id=store.app.id,
        slug=store.app.slug,
        installation_id=store.first_installation.id,
        private_key=store.app.private_key,
        webhook_secret=store.app.webhook_secret,
        author=control_types.Account(developer.login, developer.id),
    )


def published(github: GitHub, repository: Repository, issue: Issue) -> control_types.Published:
    store, site = github.store, github.site
    inline = review_threads.of_pull(store, issue) if isinstance(issue, Pull) else []
    heads = [revision.head_sha for revision in issue.revisions] if isinstance(issue, Pull) else []
    stored = [check for sha in dict.fromkeys(heads) for check in store.checks.under((repository.id, sha))]
    checks = [_check(site, repository, check) for check in stored]
    groups = [group.head_sha for group in store.merge_groups.under(repository.id) if group.number == issue.number]
    return control_types.Published(
        comments=[comment(site, repository, issue, each) for each in store.comments.under(issue.id)],
        reviews=[_review(site, repository, issue, each) for each in store.reviews.under(issue.id) if not each.is_reply],
        checks=[check for check in checks if check.head_sha == heads[-1]],
        earlier_checks=[check for check in checks if check.head_sha != heads[-1]],
        group_checks=[
            _check(site, repository, check) for sha in groups for check in store.checks.under((repository.id, sha))
        ],
        replies=[reply(site, repository, posted) for posted in inline if posted.comment.in_reply_to_id],
        resolved_threads=[posted.comment.id for posted in inline if posted.comment.resolved],
        reactions=[
            control_types.Reaction(each.id, each.subject_id, each.author.login, each.content)
            for each in store.reactions.under(issue.id)
        ],
    )


def comment(site: Site, repository: Repository, issue: Issue, record: Comment) -> control_types.Comment:
    html_url = site.comment_url(repository, issue, record)
    return control_types.Comment(record.id, record.author.login, record.body, html_url)


def reply(site: Site, repository: Repository, posted: review_threads.PostedComment) -> control_types.Comment:
    record, html_url = posted.comment, site.comment_url(repository, posted.pull, posted.comment)
    return control_types.Comment(record.id, posted.review.author.login, record.body, html_url, record.in_reply_to_id)


def is_for_installation(exchange: control_types.Exchange, installation: Installation) -> bool:
    prefixes = tuple(f"{root}/{installation.account.login}/" for root in ("/repos", DOWNLOAD_PREFIX))
    return exchange.installation_id == installation.id or exchange.path.startswith(prefixes)


def requests_for_issue(
    exchanges: list[control_types.Exchange], repository: Repository, issue: Issue
) -> list[control_types.Exchange]:
    """Selects an issue's requests by path and token only, because a request failed by a fault reaches no route."""
    names = [f"{repository.owner.login}/{name.lower()}" for name in (repository.name, *repository.former_names)]

    def concerns(exchange: control_types.Exchange) -> bool:
        named = _REPOSITORY_PATH.match(exchange.path)
        if named is None:
            return exchange.installation_id == repository.installation_id
        is_ours = named["id"] == str(repository.id) or (named["name"] or "").lower() in names
        return is_ours and named["number"] in (None, str(issue.number))

    return [exchange for exchange in exchanges if exchange.time >= issue.created_at and concerns(exchange)]


def _check(site: Site, repository: Repository, check: Check) -> control_types.Check:
    return control_types.Check(
        id=check.id,
        name=check.name,
        external_id=check.external_id,
        status=check.status,
        conclusion=check.conclusion,
        title=check.title,
        summary=check.summary,
        html_url=site.check_page(repository, check),
        head_sha=check.head_sha,
    )


def _review(site: Site, repository: Repository, pull: Issue, review: Review) -> control_types.Review:
    return control_types.Review(
        id=review.id,
        author=review.author.login,
        state=review.state,
        commit_id=review.commit_id,
        body=review.body,
        html_url=site.comment_url(repository, pull, review),
        comments=[
            control_types.InlineComment(
                id=inline.id,
                path=inline.anchor.path,
                line=inline.anchor.line,
                start_line=inline.anchor.start_line,
                side=inline.anchor.side,
                body=inline.body,
                html_url=site.comment_url(repository, pull, inline),
            )
            for inline in review.comments
        ],
    )
