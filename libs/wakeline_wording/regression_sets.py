"""Says in words what retention does to a regression set."""

from wakeline.trajectory.v1.regression_set_pb2 import RegressionSet


def retention(of: RegressionSet) -> str:
    return "exempt" if of.exempt_from_retention else "applies"


def explain_retention(of: RegressionSet) -> str:
    if of.exempt_from_retention:
        return "Retention leaves its runs and their sessions alone. Deletion and erasure do not."
    return "Its runs expire like any others if the tenant has a retention period, unless an operator exempts the set."
