"""Counts the calls that services answer, from their metrics."""

from collections import Counter
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families


@contextmanager
def counting_calls(platform, *services):
    """Yields a counter by RPC name, which is filled when the block ends."""
    urls = [f"{platform.status().services[name].http}/metrics" for name in services]
    before, made = _totals(urls), Counter()
    yield made
    made.update(_totals(urls) - before)


def _totals(urls):
    totals = Counter()
    for url in urls:
        for family in text_string_to_metric_families(httpx.get(url, trust_env=False).text):
            for sample in family.samples:
                if sample.name == "wakeline_calls_total":
                    totals[sample.labels["method"].replace("/", ".").rpartition(".")[2]] += int(sample.value)
    return totals
