"""The simulated GitHub's REST and GraphQL endpoints, with one module per resource."""

from wakeline_sandbox.github.api import (
    apps,
    checks,
    compare_commits,
    contents,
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

ROUTES = [
    *apps.ROUTES,
    *checks.ROUTES,
    *issue_comments.ROUTES,
    *compare_commits.ROUTES,
    *contents.ROUTES,
    *webhook_deliveries.ROUTES,
    *graphql.ROUTES,
    *pulls.ROUTES,
    *reactions.ROUTES,
    *repositories.ROUTES,
    *review_comments.ROUTES,
    *reviews.ROUTES,
    UNKNOWN_ROUTE,
]
