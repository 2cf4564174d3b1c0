"""Reads a publication in full, and the reviews that runs submitted, whether published or replayed."""

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher.api import responses
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.store import findings, writes
from wakeline_github_publisher.store.queries import attachments, publications
from wakeline_github_publisher.store.replays import replays


async def in_full(tx: Transaction, publication: Publication) -> pb.GetPublicationResponse:
    receipt, published = await writes.receipt_of(tx, publication), await findings.of_publication(tx, publication)
    return responses.publication_in_full(publication, receipt, published)


async def page_of_runs(tx: Transaction, request: pb.ListRunReviewsRequest) -> Page[pb.RunReview]:
    """Loads one review at a time, because each may have megabytes."""
    cursor = Cursor(request, tx.tenant)
    (after,), listed, size = cursor.position(str) or [""], list[pb.RunReview](), 0
    for run_id in sorted({each for each in request.run_ids if each > after}):
        if review := await _review_of(tx, run_id):
            size += (item := pb.RunReview(run_id=run_id, review=review)).ByteSize()
            if listed and (len(listed) == cursor.size or size > MAX_PAGE_BYTES):
                return Page(listed, cursor.token([listed[-1].run_id]))
            listed.append(item)
    return Page(listed, "")


async def _review_of(tx: Transaction, run_id: str) -> pb.GetPublicationResponse | None:
    if attached := await attachments.find(tx, run_id=run_id):
        publication = await publications.find(tx, task_id=attached.task_id, run_id=run_id, tool=Tool.SUBMIT_REVIEW)
        return await in_full(tx, publication) if publication else None
    replay = await replays.find(tx, run_id=run_id)
    return replay.review if replay else None
