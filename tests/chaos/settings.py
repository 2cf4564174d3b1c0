"""The settings of a chaos run, and the time bounds that its faults stay within."""

from dataclasses import dataclass

LEASE_SECONDS = 3
GITHUB_TIMEOUT_SECONDS = 3
SETTLING_SECONDS = 7
# An object appears once if a pause and GitHub's lag together stay under this.
BOUND_SECONDS = GITHUB_TIMEOUT_SECONDS + SETTLING_SECONDS
# Past the lease, so that a replica can wake to find its work taken over.
LONGEST_PAUSE_SECONDS = 4.5
# Past the timeout, so that a write can land after its sender has given up.
LONGEST_LAG_SECONDS = 3.5

SETTINGS = {
    "WAKELINE_LEASE_SECONDS": LEASE_SECONDS,
    "WAKELINE_GITHUB_TIMEOUT_SECONDS": GITHUB_TIMEOUT_SECONDS,
    "WAKELINE_SETTLING_SECONDS": SETTLING_SECONDS,
    "WAKELINE_WRITE_INTERVAL_SECONDS": 0,
    "WAKELINE_PUSH_QUIET_SECONDS": 1,
    "WAKELINE_RECOVERY_INTERVAL_SECONDS": 5,
    "WAKELINE_DRAIN_SECONDS": 2,
    # Eight replicas must fit in one server's connections, beside another platform's.
    "WAKELINE_DATABASE_CONNECTIONS": 6,
}

# Each tenant's agents speak another of the model APIs.
TENANTS = {"amber": "chat_completions", "birch": "responses", "coral": "anthropic_messages"}


@dataclass(frozen=True)
class Plan:
    seed: int
    # The run goes on until so many have struck.
    faults: int = 200
    seconds_between_faults: float = 1.5
    # How long a fault waits for a request to strike.
    fault_timeout_seconds: float = 20
    # How long the platform may take, after the last fault, to finish its work.
    settle_seconds: float = 180
    # A regular expression. Only the kinds of fault whose name it finds are dealt.
    kinds: str = ""
    switched_off: tuple[str, ...] = ()
