"""GitHub's routes, a file for each resource."""

from wakeline_sandbox.github.api import (
    accounts,
    apps,
    archives,
    checks,
    comments,
    commits,
    contents,
    deliveries,
    graphql,
    pulls,
    reactions,
    repositories,
    review_comments,
    reviews,
)
from wakeline_sandbox.github.api.calls import UNKNOWN_ROUTE

ROUTES = [
    *accounts.ROUTES,
    *apps.ROUTES,
    *archives.ROUTES,
    *checks.ROUTES,
    *comments.ROUTES,
    *commits.ROUTES,
    *contents.ROUTES,
    *deliveries.ROUTES,
    *graphql.ROUTES,
    *pulls.ROUTES,
    *reactions.ROUTES,
    *repositories.ROUTES,
    *review_comments.ROUTES,
    *reviews.ROUTES,
    UNKNOWN_ROUTE,
]
