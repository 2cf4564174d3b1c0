"""One run, from the start of the replicas to the counts."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.chaos import fault_injection
from tests.chaos.checker import gather_evidence, offline_subscriber, run_checks
from tests.chaos.client_log import ClientLog
from tests.chaos.cluster import Cluster
from tests.chaos.fault_kinds import Faults
from tests.chaos.load.mixed_load import MixedLoad
from tests.chaos.settings import BOUND_SECONDS, TENANTS, Plan

# The sandbox's client blocks, and a fault that waits must not keep the load from its turn.
_THREADS = 32


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    tallies: dict
    longest_pause: float
    longest_lag: float
    # The replicas to which no gRPC connection, or no webhook, MCP or OTLP request, was relayed.
    unreached: list
    evidence: gather_evidence.Evidence
    counts: dict
    seconds: dict

    @property
    def is_inside_the_bound(self):
        return self.longest_pause + self.longest_lag < BOUND_SECONDS

    @property
    def passes(self):
        return not self.unreached and all(count.passes for count in self.counts.values())


async def run(plan, servers, folder):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    marks = [time.monotonic()]
    async with Cluster(servers, folder, plan.switched_off) as cluster:
        await cluster.start()
        await offline_subscriber.subscribe(cluster.broker_url)
        async with MixedLoad(cluster, plan.seed, folder / "clients") as crowd:
            await crowd.start()
            marks.append(time.monotonic())
            faults = Faults(cluster, list(crowd.installations.values()), plan.fault_timeout_seconds)
            tallies = await fault_injection.inject_faults(faults, plan, ClientLog(folder / "faults.jsonl"))
            await faults.end()
            marks.append(time.monotonic())
            await crowd.finish(plan.settle_seconds)
        await faults.end()
        gathered = await gather_evidence.gather(
            cluster, TENANTS, folder / "clients", plan.settle_seconds, faults.misbehaved
        )
    (folder / "evidence.json").write_text(json.dumps(vars(gathered)))
    marks.append(time.monotonic())
    phases = ("starting", "under faults", "settling and checking")
    return Outcome(
        plan=plan,
        tallies=tallies,
        longest_pause=faults.longest_pause,
        longest_lag=faults.longest_lag,
        unreached=[replica.name for replica in cluster.replicas if not cluster.has_reached(replica)],
        evidence=gathered,
        counts=run_checks.count(gathered),
        seconds={phase: end - start for phase, start, end in zip(phases, marks, marks[1:], strict=False)},
    )
