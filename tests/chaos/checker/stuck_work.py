"""Checks that all work finishes once the faults have ended."""

from collections import Counter

_BUSY = ("PENDING", "STARTING", "RUNNING", "OPEN", "PUBLISHING")


def check(evidence):
    for unfinished in evidence.backlog["unfinished"]:
        yield False, unfinished
    for line in evidence.told["left"]:
        yield line["finished"], f"{line['name']} is still waiting for an answer"
    for kind in ("executions", "tasks", "deliveries"):
        for row_id, row in evidence.rows[kind].items():
            yield not row["status"].endswith(_BUSY), f"{row_id} is {row['status']}"
    for run_id, run in evidence.rows["runs"].items():
        yield "end_time" in run and not run["missing_steps"], f"run {run_id} has no end, or lacks steps"
    yield from _pull_requests(evidence)


def _pull_requests(evidence):
    """Checks for missing reviews. One is excused only if consecutive faults used up a model call's attempts."""
    executions = evidence.rows["executions"].values()
    given_up = {each["task_id"] for each in executions if each.get("error", {}).get("reason", "").startswith("MODEL_")}
    excused = {task["head_sha"] for task_id, task in evidence.rows["tasks"].items() if task_id in given_up}
    questions = Counter(line["pull"]["html_url"] for line in evidence.told["asked"])
    for pull in evidence.pulls:
        place = f"{pull['repository']}#{pull['number']}"
        for each in pull["checks"] + pull["earlier_checks"] + pull["group_checks"]:
            yield each["conclusion"], f"check {each['id']} of {place} is still spinning"
        yield not pull["reactions"], f"{place} still shows that a comment is being worked on"
        if pull["head_sha"] not in excused:
            has_review = any(review["commit_id"] == pull["head_sha"] for review in pull["reviews"])
            has_verdict = any(each["conclusion"] in ("success", "failure") for each in pull["checks"][-1:])
            yield has_review and has_verdict and pull["comments"], f"the head of {place} was not reviewed"
            answers = [reply for reply in pull["replies"] if reply["author"].endswith("[bot]")]
            yield len(answers) >= questions[pull["html_url"]], f"a question on {place} was not answered"
            flagged = {comment["path"] for review in pull["reviews"] for comment in review["comments"]}
            for line in _about(pull, evidence.told["retargeted"]):
                yield line["gained_path"] in flagged, f"the diff of {place} was not reviewed after its retarget"
        destroyed = {line["group_sha"] for line in evidence.told["dequeued"]}
        for line in _about(pull, evidence.told["enqueued"]):
            conclusions = [each["conclusion"] for each in pull["group_checks"] if each["head_sha"] == line["group_sha"]]
            agrees = conclusions and conclusions == [each["conclusion"] for each in pull["checks"][-1:]]
            is_withdrawn = line["group_sha"] in destroyed and conclusions == ["cancelled"]
            yield agrees or is_withdrawn, f"the merge group of {place} has the checks {conclusions}"


def _about(pull, lines):
    return [line for line in lines if line["pull"]["html_url"] == pull["html_url"]]
