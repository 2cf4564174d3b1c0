"""Dumps schemas and loads them, with the server's own programs."""

import re
import subprocess

from tests.releases.release_folder import INTERRUPTED
from tests.support.sql import sql

WITHOUT_SEARCH = [
    f"{schema}.search_{table}"
    for schema in ("runtime", "github_publisher")
    for table in ("queue", "documents", "postings", "buckets")
]
# The tables that may be empty, and why.
EMPTY = dict.fromkeys(("session_history.inbox", "session_history.parked_events"), "In 0.1.0 it consumed no event.")
EMPTY |= dict.fromkeys(WITHOUT_SEARCH, "The service offers no search.")
EMPTY |= dict.fromkeys(("session_history.search_queue", "trajectory.search_queue"), "A task lasts about a second.")
EMPTY |= dict.fromkeys(("session_history.hold_requests", "session_history.retention_holds"), "A sweep empties it.")
EMPTY["trajectory.changed_runs"] = "A change lasts a few seconds."

# Comments name the server's build. The rest is what some of PostgreSQL 15 to 18 would refuse.
_UNPORTABLE = re.compile(r"^(--.*|\\(un)?restrict .*|SET transaction_timeout .*|)\n", re.MULTILINE)
_EMPTY_TABLE = re.compile(r"^COPY (\S+) .*\n\\\.$", re.MULTILINE)
# The columns that the services compare with the current time. The sample data sets retention to a century instead.
_DEADLINES = (
    ("session_history.work", "due_time"),
    ("trajectory.work", "due_time"),
    ("github_publisher.work", "due_time"),
    ("github_publisher.attachments", "expire_time"),
    ("runtime.work", "due_time"),
    ("runtime.executions", "idle_deadline"),
)


def dump(url, schema, *options):
    return _UNPORTABLE.sub(
        "", _run("pg_dump", url, f"--schema={schema}", "--strict-names", "--encoding=UTF8", *options)
    )


def load(url, script):
    _run("psql", url, "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", script=script)


def unexplained_empty_tables(text):
    return sorted(set(_EMPTY_TABLE.findall(text)) - set(EMPTY))


def clock_script(dump_time):
    """Builds the SQL that shifts stored times. It names this release's columns, so it runs before any migration."""
    since = f"(now() - '{dump_time.isoformat()}')"
    lines = [
        "-- Whatever the date, the interrupted tenant's deadlines come two days nearer, and the other's go a day off.",
        *(
            f"UPDATE {table} SET {column} = {column} + {since}"
            f" + CASE tenant_id WHEN '{INTERRUPTED}' THEN interval '-2 days' ELSE '1 day' END;"
            for table, column in _DEADLINES
        ),
        "UPDATE github_publisher.throttles SET resume_time = now(), next_write_time = now();",
    ]
    return "\n".join(lines) + "\n"


def _run(program, url, *arguments, script=""):
    ((folder,),) = sql(url, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")
    command = [f"{folder}/{program}", f"--dbname={url}", *arguments]
    done = subprocess.run(command, input=script.encode(), env={"LC_ALL": "C"}, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()
