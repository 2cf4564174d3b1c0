"""Checks that each committed event and each webhook had its effect exactly once."""

from collections import Counter, defaultdict

from tests.chaos.checker.offline_subscriber import TYPES


def check_acted_on(evidence):
    for unconsumed in evidence.backlog["unconsumed"]:
        yield False, unconsumed
    effects, subscribed = _Effects(evidence), set(evidence.subscribed)
    for event in evidence.events:
        name = event["type"].rpartition(".")[2]
        if event["type"] in TYPES:
            yield event["event_id"] in subscribed, f"{name} {event['event_id']} did not reach the outside subscriber"
        else:
            yield effects.shows(name, event), f"{name} {event['event_id']} had no effect"
    # GitHub does not send one again, so the publisher must fetch those that it did not acknowledge.
    for delivery_id in {line["delivery_id"] for line in evidence.told["webhook"]}:
        delivery = evidence.rows["deliveries"].get(delivery_id, {})
        was_acted_on = delivery.get("task_ids") or delivery.get("reason") == "newer_push"
        yield was_acted_on, f"webhook {delivery_id} led to no task: {delivery.get('reason', 'missing')}"


def check_acted_on_once(evidence):
    requests = Counter(event["task_id"] for event in evidence.events if event["type"].endswith("TaskRequested"))
    launches = Counter(each["task_id"] for each in evidence.rows["executions"].values())
    for task_id, times in requests.items():
        yield launches[task_id] <= times, f"task {task_id} has {launches[task_id]} executions for {times} requests"
    steps = Counter()
    for event in evidence.events:
        if event["type"].endswith("RunRecorded"):
            steps[event["run"]["run_id"]] += len(event["run"]["steps"])
    for run_id, sent in steps.items():
        if run := evidence.rows["runs"].get(run_id):
            held = max(run["step_count"], len(run["steps"]))
            yield held <= sent, f"run {run_id} has {held} steps, and was sent {sent}"


class _Effects:
    """The effect that each type of event must have, as seen through the API."""

    def __init__(self, evidence):
        self._rows = evidence.rows
        self._launches = Counter(each["task_id"] for each in self._rows["executions"].values())
        self._of_session = defaultdict(list)
        for kind in ("runs", "executions"):
            for row in self._rows[kind].values():
                self._of_session[kind, row["session_id"]].append(row)

    def shows(self, name, event):
        runs, executions = self._rows["runs"], self._rows["executions"]
        match name:
            case "TaskRequested":
                self._launches[event["task_id"]] -= 1
                return self._launches[event["task_id"]] >= 0
            case "TaskCancelled":
                return all("end_time" in each for each in executions.values() if each["task_id"] == event["task_id"])
            case "RunEnded":
                task = self._rows["tasks"].get(event["task_id"])
                return not task or (task["run_id"], task["status"]) != (event["run_id"], "TASK_STATUS_RUNNING")
            case "RunRecorded":
                part, run = event["run"], runs.get(event["run"]["run_id"])
                held = run and {step["step_id"] for step in run["steps"]}
                has_steps = run and all(step["step_id"] in held for step in part["steps"])
                return has_steps and part["termination"] in ("TERMINATION_UNSPECIFIED", run["termination"])
            case "PublicationSettled":
                receipts = runs.get(event["run_id"], {}).get("receipts", [])
                return event["receipt"]["publication_id"] in [each["publication_id"] for each in receipts]
            case "FindingOutcomeChanged":
                # A later outcome may have replaced this one, so only its arrival in the inbox is checked.
                return True
            case "RetentionHoldsRequested" | "RetentionHoldsListed":
                # They only let retention go on, and the sessions that it deletes have events of their own.
                return True
            case "SessionDeleted":
                ended = [
                    "end_time" in each and not each["last_answer"]
                    for each in self._of_session["executions", event["session_id"]]
                ]
                return all(ended) and all(run["erased"] for run in self._of_session["runs", event["session_id"]])
            case "RunsDeleted":
                return all(runs[run_id]["erased"] for run_id in event["run_ids"] if run_id in runs)
        raise LookupError(f"The checker does not know what {name} should do.")
