"""The appends of a tenant that makes 50 a second, alone and beside one that is limited to 50 and offers 500."""

import statistics
import time

import psutil

from tests.bench.measurements import Figure, Result, alternate
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline_chassis.services import SESSION_HISTORY

LIMIT, OFFERED = 50, 500
ROUNDS, SECONDS = 5, 8
# A flood first spends the full bucket that its tenant has saved. What is measured is the flood that goes on.
LEAD_SECONDS = 0.5


def measure(stage):
    platform = stage.platform()
    quiet_tenant, noisy_tenant = stage.tenant(platform), stage.tenant(platform)
    limit = UpdateTenantSettingsRequest(calls_per_second=LIMIT)
    noisy_tenant.operator.tenant_settings(SESSION_HISTORY.name).UpdateTenantSettings(limit)
    quiet, noisy = (
        stage.program("fixed_rate_appends", WAKELINE_HOME=str(platform.home), WAKELINE_TOKEN=tenant.token("author"))
        for tenant in (quiet_tenant, noisy_tenant)
    )
    service = psutil.Process(platform.status().services[SESSION_HISTORY.name].pid)
    floods = []

    def alone():
        quiet("begin", rate=LIMIT, evenly=True)
        outcome = quiet("end", after=SECONDS)
        assert not outcome["refused"], "The quiet tenant was refused."
        return outcome["milliseconds"]

    def beside_a_flood():
        noisy("begin", rate=OFFERED, evenly=False)
        time.sleep(LEAD_SECONDS)
        service.cpu_percent()
        milliseconds = alone()
        floods.append({"service_cpu_percent": service.cpu_percent(), **_checked(noisy("end", after=0))})
        return milliseconds

    beside, apart = alternate(ROUNDS, beside_a_flood, alone)
    assert quiet("unstored") == noisy("unstored") == 0
    yield Result(
        "fairness",
        Figure("beside a flood", "ms", list(map(_percentile_99, beside))),
        Figure("alone", "ms", list(map(_percentile_99, apart))),
        at_most=3,
        details={"beside a flood": _pooled(beside), "alone": _pooled(apart), "floods": floods[1:]},
    )
    # The median of the rounds leaves out the worst of them, which a tenant would feel.
    together = (
        Figure(of, "ms", [_pooled(each)["p99_ms"]]) for of, each in (("beside a flood", beside), ("alone", apart))
    )
    yield Result("fairness: all calls", *together, at_most=3)


def _checked(flood):
    seconds, admitted = flood["seconds"], len(flood["milliseconds"])
    offered = admitted + flood["refused"]
    assert offered >= 0.95 * OFFERED * seconds, f"The flood was only {offered / seconds:.0f} calls a second."
    # The bucket begins full, with one second's calls.
    assert 0.95 * LIMIT * seconds <= admitted <= LIMIT * (seconds + 1), f"{admitted} got through in {seconds:.1f} s."
    return {"seconds": seconds, "offered": offered, "admitted": admitted}


def _percentile_99(milliseconds):
    return statistics.quantiles(milliseconds, n=100)[-1]


def _pooled(rounds):
    every = [each for milliseconds in rounds for each in milliseconds]
    return {"calls": len(every), "median_ms": statistics.median(every), "p99_ms": _percentile_99(every)}
