"""Turns a pull request filter into a SQL condition that an index on the stored text can serve.

Under row-level security PostgreSQL cannot use an index for `lower(column)`. So the repositories that a column names are
listed first, with one index lookup each, and the condition then compares with their stored spellings.
"""

import sqlalchemy as sa

from wakeline._pull_request_filter import PullRequestFilter
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.transaction import Transaction

# A writer may store any text as a pull request, and each different one costs a lookup.
_MAX_NAMES = 20_000


async def of_pull_request(tx: Transaction, column: sa.Column[str], text: str) -> sa.ColumnElement[bool]:
    """Returns the condition for a column that holds `owner/name#number`. The text itself always matches."""
    wanted = PullRequestFilter.parse(text)
    names = await _repositories(tx, column, wanted) if wanted else []
    if wanted and wanted.number:
        return _is_any(column, {text, *(f"{name}#{wanted.number}" for name in names)})
    # `$` is the character after `#`.
    return sa.or_(column == text, *((column > f"{name}#") & (column < f"{name}$") for name in names))


async def of_repository_and_number(
    tx: Transaction, repository: sa.Column[str], number: sa.Column[int], text: str
) -> sa.ColumnElement[bool]:
    """Returns the condition for a table that holds `owner/name` and the number in separate columns."""
    wanted = PullRequestFilter.parse(text)
    if wanted is None:
        return sa.false()
    condition = _is_any(repository, set(await _repositories(tx, repository, wanted)) or {text})
    return condition & (number == wanted.number) if wanted.number else condition


def _is_any(column: sa.Column[str], values: set[str]) -> sa.ColumnElement[bool]:
    # Only an equality lets the index also give the order.
    return column == next(iter(values)) if len(values) == 1 else is_one_of(column, values)


async def _repositories(tx: Transaction, column: sa.Column[str], wanted: PullRequestFilter) -> list[str]:
    def first_after(bound: sa.ColumnElement[str]) -> sa.Label[str]:
        # The literal condition lets a prepared statement use a partial index.
        following = tx.in_tenant(column.table) & (column > bound) & (column != sa.literal_column("''"))
        return sa.select(column).where(following).order_by(column).limit(1).scalar_subquery().label("value")

    seen = sa.select(first_after(sa.literal_column("''"))).cte(recursive=True)
    past_repository = sa.func.regexp_replace(seen.c.value, "#.*", "$")
    seen = seen.union_all(sa.select(first_after(past_repository)).where(seen.c.value.is_not(None)))
    values = (await tx.execute(sa.select(seen.c.value).limit(_MAX_NAMES))).scalars()
    return [name for value in values if value and wanted.covers(name := value.partition("#")[0])]
