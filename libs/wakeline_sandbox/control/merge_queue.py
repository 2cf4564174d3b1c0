"""Control API routes that add a pull request to its base branch's merge queue, and take it out again."""

import time
from dataclasses import replace

from wakeline_sandbox import control_types
from wakeline_sandbox.control.routing import ISSUE, Call, Routes, emit_webhook, repository_payload
from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.errors import HttpError, or_not_found
from wakeline_sandbox.github.records import MergeGroup


async def _enqueue(call: Call) -> control_types.MergeGroup:
    store, repository, pull = call.store, call.repository(), call.pull()
    ahead = store.merge_queue(repository, pull.base_ref)
    if any(group.number == pull.number for group in ahead):
        raise HttpError(422, "The pull request is already in the merge queue.")
    base_sha = ahead[-1].head_sha if ahead else pull.base_tip or pull.current.base_sha
    message = f"Merge pull request #{pull.number} as group {store.next_id()}"
    head_sha = await store.objects(repository).merge(base_sha, pull.current.head_sha, message)
    group = MergeGroup(repository.id, pull.number, pull.base_ref, base_sha, head_sha, message, time.time())
    return await _emit(call, store.merge_groups.put(group), {"action": "checks_requested"})


async def _dequeue(call: Call) -> control_types.MergeGroup:
    """Removes a pull request's group. Unless it was merged, the groups behind it are destroyed, as they contain it."""
    pull, reason = call.pull(), call.body(control_types.UserAction).name
    queue = call.store.merge_queue(call.repository(), pull.base_ref)
    own = or_not_found(next((each for each in queue if each.number == pull.number), None), "It is not in the queue.")
    behind = [] if reason == "merged" else queue[queue.index(own) + 1 :]
    for group in (own, *behind):
        call.store.merge_groups.put(replace(group, destroyed=True))
    for group in behind:
        await _emit(call, group, {"action": "destroyed", "reason": "invalidated"})
    return await _emit(call, own, {"action": "destroyed", "reason": reason})


async def _emit(call: Call, group: MergeGroup, event: payloads.Json) -> control_types.MergeGroup:
    repository, act = call.repository(), call.body(control_types.UserAction)
    described = {
        "head_sha": group.head_sha,
        "head_ref": f"refs/heads/gh-readonly-queue/{group.base_ref}/pr-{group.number}-{group.base_sha}",
        "base_sha": group.base_sha,
        "base_ref": f"refs/heads/{group.base_ref}",
        "head_commit": {
            "id": group.head_sha,
            "message": group.message,
            "timestamp": payloads.timestamp(group.created_at),
        },
    }
    payload = {**event, "merge_group": described, **repository_payload(call.github, repository)}
    deliver = act.deliver and "merge_group" in call.store.installation_of(repository).events
    sent = await emit_webhook(call.github, "merge_group", payload, call.store.person(act.login), deliver)
    return control_types.MergeGroup(sent.delivery_id, sent.delivery_status, group.head_sha)


ROUTES: Routes = [("POST", ISSUE + "/enqueue", _enqueue), ("POST", ISSUE + "/dequeue", _dequeue)]
