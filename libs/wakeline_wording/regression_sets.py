"""Says in words what retention does to a regression set, and what the set has lost."""

from wakeline.trajectory.v1.regression_set_pb2 import RegressionSet
from wakeline_wording.figures import plural


def retention(of: RegressionSet) -> str:
    return "exempt" if of.exempt_from_retention else "applies"


def explain_retention(of: RegressionSet) -> str:
    if of.exempt_from_retention:
        return "Retention leaves its runs and their sessions alone. Deletion and erasure do not."
    return (
        "This set does not keep its runs: if the tenant has a retention period, they expire like any others."
        " Only an operator can exempt it."
    )


def losses(of: RegressionSet) -> str:
    """Says how many of its runs a set has lost, or returns an empty string."""
    lost, total = of.lost_run_count, plural(of.run_count + of.lost_run_count, "run")
    return f"The set has lost {lost:,} of its {total} to retention, deletion or erasure." if lost else ""
