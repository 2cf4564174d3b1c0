"""The adapters for LangGraph, Google ADK and Pydantic AI. `make latest-test` also runs their slow tests."""

import pytest

from tests.adapters.frameworks_environment import ADAPTERS, ROOT, run_suite


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_the_adapters_suite_passes(adapter, tenant, servers, tmp_path):
    run_suite(adapter, tenant, servers, tmp_path, "-m", "not slow", PYTHONPATH=str(ROOT / "libs"))
