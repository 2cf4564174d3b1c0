"""A platform that a command starts for itself lasts exactly as long as some command is using it."""

import sys

from tests.support.inspect_processes import family_of, still_alive
from tests.support.waiting import eventually

# Prints the supervisor's pid, and uses the platform until its input ends.
COMMAND = (
    sys.executable,
    "-c",
    """
import sys
from wakeline_cli.local.lifecycle import running_platform

with running_platform(sandbox=False, model=None) as status:
    print(status.pid, flush=True)
    sys.stdin.read()
""",
)


def finish(command):
    command.stdin.close()
    assert command.wait(60) == 0, command.stderr.read()


def test_two_commands_share_it_and_the_last_one_stops_it(stopped, existing_servers):
    with (
        stopped.background(*COMMAND, env=existing_servers) as first,
        stopped.background(*COMMAND, env=existing_servers) as second,
    ):
        (supervisor,) = {int(first.stdout.readline()), int(second.stdout.readline())}
        family = family_of(supervisor)

        finish(first)
        assert stopped.status().healthy

        finish(second)
        assert still_alive(family) == []


def test_it_stops_by_itself_when_its_command_is_killed(stopped, existing_servers):
    with stopped.background(*COMMAND, env=existing_servers) as command:
        family = family_of(int(command.stdout.readline()))

        command.kill()

    assert eventually(lambda: still_alive(family) == [], timeout=60)
    assert not (stopped.home / "addresses.json").exists()
