"""Keeps what it takes to rebuild each of a turn's requests."""

from wakeline_runtime.agents.builtin.request_builder import Request
from wakeline_runtime.store import request_snapshots as stored
from wakeline_runtime.store.record_tables import recipes
from wakeline_runtime.store.request_snapshot import Recipe, digest_of, encode_options
from wakeline_runtime.turn.store import Ledger


class RecipeBook:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._last_options = b""

    def keep(self, call_id: str, request: Request) -> None:
        """With the ledger's next commit."""
        run, options = self._ledger.run, encode_options(request.options)
        digest = digest_of(options)
        if digest != self._last_options:
            self._last_options = digest
            self._ledger.also(lambda tx: stored.keep_options(tx, digest, options))
        recipe = Recipe(run.run_id, call_id, run.execution_id, request.rendering, digest, digest_of(request.body))
        self._ledger.also(lambda tx: recipes.insert_new(tx, recipe))
