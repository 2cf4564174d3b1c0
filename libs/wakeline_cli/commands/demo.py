from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.up import ModelOption


def demo(model: ModelOption = None, as_json: JsonOption = False) -> None:
    """Review a sample pull request, and drop one GitHub response on purpose to show the recovery.

    Examples: `wakeline demo`, `wakeline demo --model openai:gpt-6.2-sol`
    """
    from wakeline_cli.review.sandbox_review import review_change
    from wakeline_cli.views.review import report
    from wakeline_sandbox.sample import sample_change

    report(review_change(sample_change(), model=model, lose_a_response=True), as_json=as_json)
