"""Times acceptance rates over 10,000 and 1,000,000 findings, published in a year on 500 repositories."""

from datetime import UTC, datetime, timedelta
from functools import partial

from tests.bench.measurements import Figure, Result, alternate
from tests.bench.platform_and_peers import stored_bytes
from tests.bench.scenarios.growth import milliseconds
from tests.support.sql import sql
from wakeline_github_publisher.store import tables

ROUNDS = 5
# The columns that differ in the nth copy of a finding.
_COPY = {
    "subject": "'copy/' || n",
    "owner": "CASE n % 200 WHEN 0 THEN owner ELSE 'user-' || n % 200 END",
    "repository": "'acme/repository-' || n % 500",
    "model": "'model-' || n % 3",
    "category": "1 + n / 7 % 4",
    "outcome": "1 + n / 11 % 6",
    "create_time": "create_time - interval '365 days' * (1 - n::float / $2::int)",
}


def measure(stage):
    platform = stage.platform()
    small, large = (calls(stage.tenant(platform), findings) for findings in (10_000, 1_000_000))
    for name, on_large in large.items():
        grown, before = alternate(ROUNDS, partial(milliseconds, on_large), partial(milliseconds, small[name]))
        yield Result(
            f"acceptance {name}", Figure("1,000,000 findings", "ms", grown), Figure("10,000 findings", "ms", before)
        )


def calls(tenant, findings):
    tenant.completed(tenant.connect().open())
    url, names = tenant.platform.status().postgres.url, [each.name for each in tables.findings.c]
    sql(
        url,
        f"INSERT INTO github_publisher.findings ({', '.join(names)})"
        f" SELECT {', '.join(_COPY.get(name, name) for name in names)}"
        " FROM (SELECT * FROM github_publisher.findings WHERE tenant_id = $1 LIMIT 1) AS first,"
        " generate_series(1, $2::int) AS n",
        tenant.name,
        findings,
    )
    # This vacuums the table, as PostgreSQL soon would.
    stored_bytes(url, "github_publisher")
    sql(url, "ANALYZE github_publisher.findings")
    month, summarize = datetime.now(UTC) - timedelta(days=30), tenant.operator.summarize_findings
    return {
        "30 days by model": partial(summarize, "model", since=month),
        "30 days by repository": partial(summarize, "repository", since=month),
        "all by model": partial(summarize, "model"),
        "all by repository": partial(summarize, "repository"),
        "all of a member": partial(tenant.member().summarize_findings, "category"),
    }
