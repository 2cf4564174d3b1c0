"""Checks token counts: a complete sum must equal what the model reported, and no sum may exceed it."""

from collections import Counter, defaultdict

_KINDS = ("input", "output", "cached", "cache_write", "reasoning")


def check(evidence):
    runs, truth = evidence.rows["runs"], defaultdict(Counter)
    prompts = _prompts(evidence)
    for bill in evidence.bills:
        if run_id := prompts.get(bill["prompt"]):
            truth[run_id].update({kind: bill[kind] for kind in _KINDS})
        else:
            yield False, f"no run has the call about {bill['prompt'][:80]!r}"
    for line in evidence.told["reported"]:
        truth[line["run_id"]].update(line["usage"])

    # A bill names only its prompt, and a retargeted head is reviewed twice with one prompt. Such runs are summed.
    by_prompt = defaultdict(list)
    for run_id, run in runs.items():
        by_prompt[prompts.get(_review_prompt(run), run_id)].append(run)
    for run_id, alike in by_prompt.items():
        yield _agrees(_summed(alike), truth[run_id], f"run {' with '.join(run['run_id'] for run in alike)}")
    for tenant, summary in evidence.usage.items():
        own = [run for run in runs.values() if run["tenant"] == tenant]
        yield _agrees(summary["usage"], sum((truth[run["run_id"]] for run in own), Counter()), f"tenant {tenant}")
        # One incomplete run makes a tenant's sum a mere minimum, so it is also held to its runs' own figures.
        added = {kind: sum(_value(run.get("usage", {}), kind) for run in own) for kind in _KINDS}
        yield added == {kind: _value(summary["usage"], kind) for kind in _KINDS}, f"{tenant}'s runs add up otherwise"

    completions = [event for event in evidence.events if event["type"].endswith("RunCompleted")]
    latest = {event["run_id"]: event for event in sorted(completions, key=lambda event: int(event["revision"]))}
    for run_id, event in latest.items():
        is_final = event.get("usage") == runs.get(run_id, {}).get("usage")
        yield is_final, f"the last RunCompleted of {run_id} has other figures than the run"


def _prompts(evidence):
    """The run of each prompt. A client's is in its log, because its session may be gone."""
    prompts = {prompt: run_id for run_id, run in evidence.rows["runs"].items() if (prompt := _review_prompt(run))}
    asked = evidence.told["Launch"] + evidence.told["Resume"]
    return prompts | {line["request"]["prompt"]: line["response"]["run_id"] for line in asked}


def _review_prompt(run):
    steps = run["steps"] if run["task_id"] and run["model_calls"] else ()
    return next((step["input"]["text"] for step in steps if step["kind"] == "STEP_KIND_PROMPT"), None)


def _summed(runs):
    usages = [run.get("usage", {}) for run in runs]
    return {
        kind: {
            "value": sum(_value(usage, kind) for usage in usages),
            "complete": all(usage.get(kind, {}).get("complete") for usage in usages),
        }
        for kind in (*_KINDS, "total")
    }


def _agrees(usage, reported, whose):
    for kind, true in {
        **{kind: reported[kind] for kind in _KINDS},
        "total": reported["input"] + reported["output"],
    }.items():
        value, is_complete = _value(usage, kind), usage.get(kind, {}).get("complete")
        if value > true or (is_complete and value != true):
            return False, f"{whose} has {'exactly' if is_complete else 'at least'} {value} {kind} tokens, of {true}"
    return True, ""


def _value(usage, kind):
    return int(usage.get(kind, {}).get("value", 0))
