"""Matching the findings of two reviews. The pairs and their right answers are model-labelled."""

import time

import pytest

from wakeline._finding_matches import match_findings
from wakeline.publisher.v1.assessment_pb2 import CATEGORY_CORRECTNESS, CATEGORY_MAINTAINABILITY, SIDE_BASE, Finding

TWICE = "`apply_rate` is called twice, so the tax is doubled on every invoice."
REWORDED = "Invoices get double tax: the total already went through `apply_rate()`."
UNRELATED = "Rename `x` to something that a reader would recognise."


def finding(key, line, body, path="tax.py", category=CATEGORY_CORRECTNESS, **fields):
    return Finding(key=key, path=path, line=line, body=body, category=category, **fields)


@pytest.mark.parametrize(
    ("other", "is_kept"),
    [
        (finding("double-tax", 40, REWORDED), True),
        (finding("double-tax", 43, REWORDED), True),
        (finding("double-tax", 60, REWORDED, start_line=43), True),
        (finding("double-tax", 47, REWORDED), True),
        (finding("double-tax", 9, REWORDED, path="invoice.py"), True),
        (finding("double-tax", 40, "Customers are overcharged."), True),
        (finding("naming", 40, UNRELATED, category=CATEGORY_MAINTAINABILITY), False),
        (finding("naming", 41, UNRELATED), False),
        (finding("naming", 40, UNRELATED, side=SIDE_BASE), False),
        (finding("1", 90, UNRELATED), False),
        (finding("1", 41, UNRELATED), False),
        (finding("slow", 90, "`apply_rate` opens a connection for each line, which exhausts the pool."), False),
    ],
)
def test_a_fault_is_kept_under_another_key_wording_or_line_but_another_fault_is_not(other, is_kept):
    original = finding("1", 40, TWICE)
    matches = match_findings([original], [other])
    expected = ([(original, other)], [], []) if is_kept else ([], [original], [other])
    assert (matches.kept, matches.lost, matches.gained) == expected


@pytest.mark.parametrize("line", [40, 42])
def test_another_fault_in_the_same_code_does_not_pass_for_the_original(line):
    original = finding(
        "double-tax",
        40,
        "`invoice_total` passes an amount that already includes tax to `apply_rate`, so every invoice with a"
        " discount is taxed twice and the customer is overcharged. Pass the net amount.",
    )
    other = finding(
        "missing-rate",
        line,
        "`apply_rate` raises KeyError for a country without an entry in the table, so an invoice for such a"
        " customer crashes the nightly export. Fall back to the default.",
    )
    same = finding(
        "gross-amount",
        line,
        "After a discount, the gross amount goes through `apply_rate` a second time, which adds tax on top of"
        " tax. Customers pay too much on those invoices.",
    )
    assert [bool(match_findings([original], [each]).kept) for each in (other, same)] == [False, True]


def test_text_without_spaces_is_compared_too():
    original = finding("a", 10, "税率被重复计算了两次")
    assert match_findings([original], [finding("b", 12, "这里重复计算税率")]).kept
    assert not match_findings([original], [finding("b", 12, "变量名称不清楚")]).kept


def test_a_rule_that_is_broken_in_several_places_is_paired_by_place():
    original = [finding(f"old-{line}", line, "`print` is left in.") for line in (5, 7, 50)]
    replayed = [finding(f"new-{line}", line, "`print` is left in.") for line in (50, 7)]
    matches = match_findings(original, replayed)
    assert [(pair.original.line, pair.replayed.line) for pair in matches.kept] == [(7, 7), (50, 50)]
    assert (matches.lost, matches.gained) == ([original[0]], [])


def test_a_signature_on_every_finding_does_not_make_neighbours_alike():
    signature = " Reported automatically by the company's review assistant."
    original = [finding("a", 10, TWICE + signature), finding("b", 20, UNRELATED + signature)]
    replayed = [original[0], finding("c", 21, "The file is never closed." + signature)]
    matches = match_findings(original, replayed)
    assert (matches.lost, matches.gained) == ([original[1]], [replayed[1]])


def test_accepted_findings_that_are_kept_and_rejected_ones_that_are_gone_are_counted():
    original = [finding(key, 100 * index + 1, f"Fault {key * 5}.") for index, key in enumerate("abcdef")]
    matches = match_findings(original, [original[0], original[2], original[5]])
    counts = matches.count({"a": True, "b": True, "c": False, "d": False, "e": False, "unknown": True})
    assert counts._asdict() == {"accepted": 2, "accepted_kept": 1, "rejected": 3, "rejected_gone": 2}


def test_the_largest_reviews_are_matched_quickly():
    largest = [finding(str(n), n + 1, " ".join(f"{n + word:05}" for word in range(2000))) for n in range(300)]
    start = time.process_time()
    matches = match_findings(largest, largest[::-1])
    assert time.process_time() - start < 5
    assert [pair.replayed for pair in matches.kept] == largest
