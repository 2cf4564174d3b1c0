"""Formats the outcome of a chaos run."""

from collections import Counter

from tests.chaos.settings import BOUND_SECONDS

_PROBLEMS_SHOWN = 10


def report(outcome):
    tallies = outcome.tallies.values()
    total = [sum(getattr(tally, name) for tally in tallies) for name in ("dealt", "struck", "hits")]
    lines = [
        _row("Fault", "Dealt", "Struck", "Hits"),
        *(_row(name, tally.dealt, tally.struck, tally.hits) for name, tally in outcome.tallies.items()),
        _row("all", *total),
        "",
        *_circumstances(outcome),
        "",
        _row("Count", "Found", "Checked"),
        *(_row(name, len(count.problems), count.checked) for name, count in outcome.counts.items()),
        "",
    ]
    for name, count in outcome.counts.items():
        lines += [f"{name}: {problem}" for problem in count.problems[:_PROBLEMS_SHOWN]]
        lines += [] if count.checked else [f"{name}: nothing was checked"]
    lines += [f"{name} was sent nothing" for name in outcome.unreached]
    switched_off = f", with {' and '.join(outcome.plan.switched_off)} off" if outcome.plan.switched_off else ""
    return "\n".join([*lines, f"Seed {outcome.plan.seed} {'passed' if outcome.passes else 'FAILED'}{switched_off}."])


def _circumstances(outcome):
    evidence = outcome.evidence
    rows, runs = evidence.rows, evidence.rows["runs"].values()
    tasks = Counter(
        f"{task['status'].rpartition('_')[2].lower()} {task['reason']}".strip() for task in rows["tasks"].values()
    )
    inexact = sum(not run.get("usage", {}).get("total", {}).get("complete") for run in runs)
    entries = [entry for session in rows["sessions"].values() for entry in session["entries"]]
    takeovers = {entry["entry_id"] for entry in entries if entry["kind"] == "ENTRY_KIND_OPAQUE"}
    yield "Seconds: " + ", ".join(f"{seconds:.0f} {phase}" for phase, seconds in outcome.seconds.items())
    yield (
        f"Longest pause {outcome.longest_pause:.1f} s and lag {outcome.longest_lag:.1f} s: "
        f"{'inside' if outcome.is_inside_the_bound else 'PAST'} the bound of {BOUND_SECONDS} s"
    )
    yield f"Load: {len(evidence.pulls)} pull requests, " + ", ".join(f"{len(rows[kind])} {kind}" for kind in rows)
    yield "Tasks: " + ", ".join(f"{number} {how}" for how, number in tasks.most_common())
    yield f"Runs: {len(takeovers)} takeovers, {inexact} with a sum that is not complete"


def _row(name, *numbers):
    return f"{name:<40}" + "".join(f"{number:>9}" for number in numbers)
