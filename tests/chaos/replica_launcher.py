"""Starts replicas. It imports the services once and forks, so a restart costs a tenth of what a new process would.

Its arguments name the safeguards to switch off. Each line of its input asks for a replica, and is answered with a
pid. When its input ends, it kills them all, so that none outlives the run.
"""

import importlib
import json
import os
import signal
import sys
import traceback

import psutil

from wakeline_chassis import gc_tuning
from wakeline_chassis.services import SERVICES
from wakeline_cli.host.processes import Process, terminate


def switch_off_marker_search():
    """The publisher never finds what it may have sent."""
    from wakeline_github_publisher.publishing import github_objects

    async def find_nothing(_):
        return None

    github_objects.Comment.find = github_objects.Check.find = github_objects.Review.find = find_nothing


def switch_off_inbox():
    """A consumer still notes each event's id, but takes every delivery for the first."""
    from wakeline_chassis.database.tables import inbox
    from wakeline_chassis.database.transaction import Transaction

    insert_new = Transaction.insert_new

    async def always_new_in_the_inbox(tx, table, row):
        return await insert_new(tx, table, row) or table is inbox

    Transaction.insert_new = always_new_in_the_inbox


PATCHES = {"marker-search": switch_off_marker_search, "inbox": switch_off_inbox}


def serve(app, environment, log):
    # As `wakeline up` starts a service. Linux shares the processors out by session.
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.clear()
    os.environ.update(environment)
    try:
        app.main()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(0)


def main():
    gc_tuning.before_imports()
    apps = {name: importlib.import_module(f"{service.package}.app") for name, service in SERVICES.items()}
    for sdk in ("anthropic", "openai"):
        importlib.import_module(sdk)
    for name in PATCHES.keys() & sys.argv[1:]:
        PATCHES[name]()
    gc_tuning.after_startup()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        for line in sys.stdin:
            wanted = json.loads(line)
            if not (pid := os.fork()):
                serve(apps[wanted["service"]], wanted["environment"], wanted["log"])
            os.write(1, b"%d\n" % pid)
    finally:
        terminate([Process.of(each.pid, signal.SIGKILL) for each in psutil.Process().children()], grace=0)


if __name__ == "__main__":
    main()
