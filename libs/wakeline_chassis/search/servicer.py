"""Implements `SearchService`: the index proposes documents, and each is checked against its owner and its text."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from wakeline.search.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.keyset_pagination import Period
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import FailedPrecondition
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.paging import Cursor
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_chassis.search import documents, postings, queue
from wakeline_chassis.search.corpus import Corpus, Item, Text, filter_tags
from wakeline_chassis.search.documents import Document
from wakeline_chassis.search.postings import EPOCH
from wakeline_chassis.search.query import Query
from wakeline_chassis.search.queue import Kind
from wakeline_chassis.tenants import settings
from wakeline_chassis.work.queue_poller import QueuePoller

SERVICE = pb.DESCRIPTOR.services_by_name["SearchService"]

MAX_RESULTS_PER_PAGE = 100
# A page ends early after this much text was checked. Only what the caller may read counts, so that the end of a page
# tells nothing of other users' text.
MAX_TEXTS_PER_PAGE = 2000
_CHARACTERS_PER_PAGE = 16 * 2**20
_BYTES_PER_READ = 4 * 2**20
_MOST_CANDIDATES_AT_ONCE = 500
# A search first waits this long for the latest writes to be indexed, so that it usually finds what was just stored.
_CATCH_UP_SECONDS = 1
# An index that is further behind says so, and is not waited for.
_USUAL_LAG = timedelta(seconds=10)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST, _LATEST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class SearchDisabled(FailedPrecondition):
    reason = "SEARCH_DISABLED"
    message = "Search is turned off for this tenant. An operator turns it on with `wakeline tenants set --search on`."


@dataclass(frozen=True)
class SearchServicer:
    database: Database
    corpus: Corpus
    indexer: QueuePoller

    async def Search(self, request: pb.SearchRequest, caller: Caller) -> pb.SearchResponse:
        query, cursor = Query.parse(request.query), Cursor(request, caller.tenant, max_size=MAX_RESULTS_PER_PAGE)
        async with self.database.transaction(caller) as tx:
            if (await settings.read(tx)).search_disabled:
                raise SearchDisabled
            waiting = await queue.oldest(tx, Kind.ADD, Kind.RETAG, Kind.BACKFILL, limit=1)
            is_backfilling = bool(waiting.pop(Kind.BACKFILL, None))
            is_behind = any(tx.now - task.create_time > _USUAL_LAG for (task,) in waiting.values())
            response = pb.SearchResponse(indexing=is_backfilling or is_behind)
            if is_behind or not waiting or request.page_token:
                return await _Search(tx, self.corpus, request, query, cursor).fill(response)
        await asyncio.wait([self.indexer.catch_up(caller.tenant)], timeout=_CATCH_UP_SECONDS)
        async with self.database.transaction(caller) as tx:
            return await _Search(tx, self.corpus, request, query, cursor).fill(response)


@dataclass(frozen=True)
class _Search:
    tx: Transaction
    corpus: Corpus
    request: pb.SearchRequest
    query: Query
    cursor: Cursor

    async def fill(self, response: pb.SearchResponse) -> pb.SearchResponse:
        texts = characters = 0
        async with aclosing(self._checked()) as checked:
            async for document, size, result in checked:
                if result and len(response.results) == self.cursor.size:
                    response.next_page_token = response.results[-1].resume_token
                    break
                if result:
                    result.resume_token = self._token(document)
                    response.results.append(result)
                texts, characters = texts + 1, characters + size
                if texts >= MAX_TEXTS_PER_PAGE or characters >= _CHARACTERS_PER_PAGE:
                    response.next_page_token = self._token(document)
                    break
        return response

    async def _checked(self) -> AsyncGenerator[tuple[Document, int, pb.SearchResult | None]]:
        """Yields each candidate that the caller may read, the size of its item, and a result if its text matches."""
        async with aclosing(self._candidates()) as candidates:
            async for proposed in candidates:
                places = await self.corpus.visible(self.tx, {each.item for each in proposed}, self.request)
                waiting = [each for each in proposed if each.item in places]
                while waiting:
                    items = list(dict.fromkeys(each.item for each in waiting))
                    texts = await self.corpus.read(self.tx, items, _BYTES_PER_READ)
                    count = next((n for n, each in enumerate(waiting) if each.item not in texts), len(waiting))
                    for outcome in await asyncio.to_thread(self._check, waiting[:count], texts, places):
                        yield outcome
                    waiting = waiting[count:]

    def _check(
        self, read: Sequence[Document], texts: Mapping[Item, Sequence[Text]], places: Mapping[Item, pb.SearchResult]
    ) -> list[tuple[Document, int, pb.SearchResult | None]]:
        outcomes = []
        for document in read:
            text = next((each for each in texts[document.item] if each.key == document.key), None)
            result = self._result(text, places[document.item]) if text else None
            outcomes.append((document, sum(len(each.content) for each in texts[document.item]), result))
        return outcomes

    def _result(self, text: Text, place: pb.SearchResult) -> pb.SearchResult | None:
        if not (snippet := self.query.snippet(text.content)):
            return None
        result = pb.SearchResult(
            entry_id=text.entry_id,
            run_id=text.run_id,
            turn_id=text.turn_id,
            description=text.description,
            time=timestamp(text.time),
            snippet=snippet.text,
            highlights=[pb.Highlight(start=start, end=end) for start, end in snippet.highlights],
        )
        result.MergeFrom(place)
        return result

    async def _candidates(self) -> AsyncGenerator[list[Document]]:
        """Yields the documents that have the terms and pass the filters, in batches that start small and grow."""
        caller, request, period = self.tx.caller, self.request, Period.of(self.request)
        owners = [request.owner, "" if caller.sees_whole_tenant else caller.user]
        terms = [*self.query.terms, *filter_tags(owners, request.agent_id)]
        terms += [documents.ORIGINAL] * request.omit_copies_of_entries
        start, (end, below) = period.start or _EARLIEST, await self._resume(period.end or _LATEST)
        size = self.cursor.size + 1
        async with aclosing(postings.documents_with(self.tx, terms, start=start, end=end, below=below)) as found:
            async for ids in found:
                done = 0
                while some := ids[done : done + size]:
                    if proposed := await documents.in_period(self.tx, some, start, end):
                        yield proposed
                    done, size = done + size, min(size * 2, _MOST_CANDIDATES_AT_ONCE)

    def _token(self, document: Document) -> str:
        # Not the document's id, from which a member could count the tenant's documents.
        return self.cursor.token([max(0, (document.time - EPOCH) // _MICROSECOND), document.source_id, document.key])

    async def _resume(self, end: datetime) -> tuple[datetime, int]:
        """Returns the time and the document id that this page's results must be under."""
        if position := self.cursor.position(int, str, int):
            microseconds, source_id, key = position
            for document_id in (await documents.ids_by_key(self.tx, [(source_id, key)])).values():
                return end, document_id
            # The document was removed since the last page, so its time stands in for it.
            end = min(end, EPOCH + min(microseconds * _MICROSECOND, _LATEST - EPOCH))
        return end, postings.ids_of_day(postings.day_of(end)).stop
