"""Checks that every acknowledged write is stored, once and unchanged."""

from collections import defaultdict

_SESSION_WRITES = ("CreateSession", "AppendEntries", "RewindSession", "ForkSession", "DeleteSession")


def check(evidence):
    yield from _sessions(evidence)
    yield from _reported_steps(evidence)
    yield from _turns(evidence)
    yield from _heard_events(evidence)
    yield from _webhooks_and_receipts(evidence)


def _sessions(evidence):
    expected, deleted = _replay(evidence.told)
    sessions = evidence.rows["sessions"]
    for session_id in deleted:
        yield session_id not in sessions, f"session {session_id} was deleted, and is back"
    for session_id, transcript in expected.items():
        if session_id not in deleted:
            stored = list(map(_content, sessions.get(session_id, {}).get("entries", [])))
            yield session_id in sessions, f"session {session_id} is missing"
            yield len(stored) <= len(transcript), f"session {session_id} has entries that nobody wrote there"
            for position, entry in enumerate(transcript):
                yield stored[position : position + 1] == [entry], f"session {session_id} lacks {entry[0]} in its place"
    for line in evidence.told["watched"]:
        written = [entry_id for entry_id, _ in expected[line["session_id"]]]
        yield line["entry_ids"] == written, f"the watcher of {line['session_id']} got another transcript"


def _replay(told):
    """The transcripts that the acknowledged writes make. Those that an agent writes are left out."""
    transcripts, checkpoints, deleted = {}, {}, set()
    for line in sorted((line for what in _SESSION_WRITES for line in told[what]), key=lambda line: line["time"]):
        request = line["request"]
        session_id = request["session_id"]
        match line["what"]:
            case "CreateSession":
                transcripts[session_id] = []
            case "AppendEntries":
                transcripts[session_id] = transcripts[session_id] + list(map(_content, request["entries"]))
                checkpoints[line["response"]["checkpoint_id"]] = transcripts[session_id]
            case "RewindSession" | "ForkSession" if request["checkpoint_id"]:
                transcripts[session_id] = checkpoints[request["checkpoint_id"]]
            case "DeleteSession":
                deleted.add(session_id)
    return transcripts, deleted


def _content(entry):
    return entry["entry_id"], [part.get("text") for part in entry["parts"]]


def _reported_steps(evidence):
    for line in evidence.told["reported"]:
        run = evidence.rows["runs"].get(line["run_id"])
        if line["step_id"]:
            held = [step for step in (run["steps"] if run else []) if step["step_id"] == line["step_id"]]
            yield len(held) == 1, f"run {line['run_id']} has step {line['step_id']} {len(held)} times"
        else:
            yield run and "end_time" in run, f"run {line['run_id']} has lost its end"


def _turns(evidence):
    executions, turns = evidence.rows["executions"], defaultdict(list)
    for line in evidence.told["Launch"] + evidence.told["Resume"]:
        execution_id, run_id = line["request"]["execution_id"], line["response"]["run_id"]
        turns[execution_id].append(run_id)
        run = evidence.rows["runs"].get(run_id)
        yield run, f"run {run_id} of {execution_id} is missing"
        if run and not run["erased"] and run["termination"] == "TERMINATION_COMPLETED":
            entries = evidence.rows["sessions"].get(run["session_id"], {}).get("entries", [])
            said = [each for each in entries if each["turn_id"] == run_id and each["kind"].endswith(("USER", "ANT"))]
            is_whole = len(said) == 2 and _content(said[0])[1] == [line["request"]["prompt"]]
            yield is_whole, f"the session of run {run_id} does not hold its prompt and one answer"
    for execution_id, run_ids in turns.items():
        stored = executions.get(execution_id, {}).get("run_ids")
        yield stored == run_ids, f"execution {execution_id} has the turns {stored}, and was given {run_ids}"
    for line in evidence.told["Stop"]:
        execution_id = line["request"]["execution_id"]
        status = executions.get(execution_id, {}).get("status")
        yield status == "EXECUTION_STATUS_STOPPED", f"execution {execution_id} was stopped, and is {status}"


def _heard_events(evidence):
    for line in evidence.told["heard"]:
        stored = evidence.rows["executions"].get(line["execution_id"], {}).get("events", [])
        for index, event in enumerate(line["events"], start=line["after"]):
            again = stored[index] if index < len(stored) else {}
            is_same = again == event or (again.get("erased") and again["sequence"] == event["sequence"])
            yield is_same, f"event {event['sequence']} of {line['execution_id']} is not replayed as it was heard"


def _webhooks_and_receipts(evidence):
    for line in evidence.told["webhook"]:
        if line["status"] == 202:
            yield line["delivery_id"] in evidence.rows["deliveries"], f"webhook {line['delivery_id']} is missing"
    on_github = set()
    for pull in evidence.pulls:
        kinds = ("comments", "reviews", "checks", "earlier_checks", "group_checks", "replies")
        on_github |= {each["id"] for kind in kinds for each in pull[kind]}
        on_github |= {comment["id"] for review in pull["reviews"] for comment in review["comments"]}
    for publication in evidence.rows["publications"].values():
        for each in publication["receipt"]["objects"]:
            if each["kind"] != "OBJECT_KIND_REACTION":
                yield int(each["github_id"]) in on_github, f"a receipt names {each['url']}, which GitHub does not have"
