"""A replay's runs are compared in batches, with the results of comparing each by itself."""

from tests.runtime.review_scripts import IN_DIFF, submit
from tests.runtime.test_replay_commands import ended_runs
from tests.runtime.test_replayed_reviews import reviewed
from tests.support.call_counts import counting_calls
from tests.support.launch_executions import in_order
from tests.support.replays import Replays
from tests.support.scripted_model import Say
from wakeline._comparison import reads

SINGLE_READS = {"ListSteps", "ListFeedback", "ReadStep", "ListTaskPublications", "GetPublication", "GetReplayedReview"}


def replayed(client, *run_ids, **fields):
    replays = Replays(client)
    return replays.ended(replays.create(*run_ids, **fields)).replay_id


def test_a_batch_of_runs_takes_two_calls(platform, agents, model, monkeypatch):
    model.answer = lambda request: Say(f"On {request.user_texts[0]}")
    client, sources = agents.client, ended_runs(agents, 5)
    for number, run_id in enumerate(sources):
        for name in ("first", "second"):
            client.add_feedback(run_id, name, number)
    replay_id = replayed(client, *sources)

    for limits, batches in (({}, 1), ({"_PAIRS_PER_BATCH": 2}, 3), ({"_STEPS_PER_BATCH": 1}, 5)):
        for name, value in limits.items():
            monkeypatch.setattr(reads, name, value)
        with counting_calls(platform, "trajectory") as calls:
            compared = [each.comparison for each in client.compare_replay(replay_id).runs]
        assert (calls["BatchListSteps"], calls["BatchListFeedback"]) == (batches, batches)
        assert not SINGLE_READS & calls.keys()
        assert [each.replayed.answer for each in compared] == [f"On Question {n}." for n in range(5)]
        assert [each.feedback for each in compared] == [list(client.list_feedback(each)) for each in sources]


def test_the_reviews_of_a_batch_take_one_call(platform, tenant, model, tmp_path):
    model.answer = in_order(submit(IN_DIFF))
    client, (_, task) = tenant.member(), reviewed(tenant, tmp_path)
    replay_id = replayed(client, task.run_id, profile="critic")

    with counting_calls(platform, "trajectory", "github-publisher") as calls:
        (run,) = client.compare_replay(replay_id).runs
    assert (calls["ListRunReviews"], SINGLE_READS & calls.keys()) == (1, set())
    for side in (run.comparison.original, run.comparison.replayed):
        assert [finding.key for finding in side.findings] == [IN_DIFF["key"]]
        assert side.review == client.explain.run(side.run.run_id, steps=False).review
