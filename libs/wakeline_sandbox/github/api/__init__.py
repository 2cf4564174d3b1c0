"""The simulated GitHub's REST and GraphQL endpoints, with one module per resource."""

from wakeline_sandbox.github.api import (
    apps,
    checks,
    compare_commits,
    contents,
    git_trees,
    graphql,
    issue_comments,
    pulls,
    reactions,
    repositories,
    review_comments,
    reviews,
    webhook_deliveries,
)
from wakeline_sandbox.github.api.routing import UNKNOWN_ROUTE

_APP = (apps, webhook_deliveries)
_REPOSITORY = (checks, compare_commits, contents, git_trees, repositories)
_PULL_REQUEST = (graphql, issue_comments, pulls, reactions, review_comments, reviews)
ROUTES = [*(route for module in (*_APP, *_REPOSITORY, *_PULL_REQUEST) for route in module.ROUTES), UNKNOWN_ROUTE]
