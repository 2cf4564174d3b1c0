"""Runs every check and counts the violations. A check yields a verdict and a message per examined item."""

from dataclasses import dataclass

from tests.chaos.checker import event_effects, github_duplicates, lost_writes, stuck_work, token_counts


@dataclass(frozen=True)
class Count:
    checked: int
    problems: list

    @property
    def passes(self):
        """A check that looked at nothing has shown nothing."""
        return self.checked > 0 and not self.problems


def _rows_across_tenants(evidence):
    """Every user's name begins with their tenant's."""
    for line in evidence.told["tried"]:
        yield not line["found"], f"{line['method']} gave {line['row_id']} to {line['tenant']}"
    for line in evidence.told["listed"]:
        for owner in line["owners"]:
            yield owner.startswith(line["tenant"]), f"{line['method']} gave a row of {owner} to {line['tenant']}"
    for kind in ("sessions", "runs", "executions", "tasks"):
        for row_id, row in evidence.rows[kind].items():
            yield row["owner"].startswith(row["tenant"]), f"{row['tenant']} lists {row_id}, of {row['owner']}"
    for each in evidence.visible:
        yield set(each["seen"]) <= {each["tenant"]}, f"in {each['table']}, {each['tenant']} sees {each['seen']}"


def _unexpected_errors(evidence):
    """An outage may delay a call or a turn, and is no reason to refuse one, fail one or crash."""
    for what in evidence.replicas["misbehaved"]:
        yield False, what
    for line in evidence.told["refused"]:
        yield False, f"{line['name']} was refused: {line['error']}"
    for line in evidence.replicas["log"]:
        causes = [f"{each['type']} at {each['frames'][-1:]}" for each in line.get("exceptions", [])]
        yield line["event"] not in ("unexpected_error", "event_parked"), f"{line['service']}: {line['event']} {causes}"
    for execution_id, execution in evidence.rows["executions"].items():
        reason = execution.get("error", {}).get("reason", "")
        has_failed = execution["status"] == "EXECUTION_STATUS_FAILED" and not reason.startswith("MODEL_")
        yield not has_failed, f"execution {execution_id} failed as {reason}"


CHECKS = {
    "acknowledged writes lost": lost_writes.check,
    "duplicates on GitHub": github_duplicates.check,
    "events never acted on": event_effects.check_acted_on,
    "events acted on twice": event_effects.check_acted_on_once,
    "wrong token sums": token_counts.check,
    "work left stuck": stuck_work.check,
    "rows seen across tenants": _rows_across_tenants,
    "unexpected errors": _unexpected_errors,
}


def count(evidence):
    counts = {}
    for name, check in CHECKS.items():
        findings = list(check(evidence))
        counts[name] = Count(len(findings), [problem for is_in_order, problem in findings if not is_in_order])
    return counts
