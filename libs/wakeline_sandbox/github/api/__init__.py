"""GitHub's REST routes, a file for each resource."""

from wakeline_sandbox.github.api import apps, checks, comments, commits, contents, pulls, reviews
from wakeline_sandbox.github.api.calls import UNKNOWN_ROUTE

ROUTES = [
    *apps.ROUTES,
    *checks.ROUTES,
    *comments.ROUTES,
    *commits.ROUTES,
    *contents.ROUTES,
    *pulls.ROUTES,
    *reviews.ROUTES,
    UNKNOWN_ROUTE,
]
