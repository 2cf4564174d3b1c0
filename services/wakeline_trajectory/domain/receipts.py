"""Which of a publication's receipts its run keeps."""

from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_FAILED, Receipt


def supersedes(receipt: Receipt, kept: Receipt) -> bool:
    """A publication that failed can be retried, and so settles again. Its receipts may arrive in any order."""
    return _progress(receipt) > _progress(kept)


def _progress(receipt: Receipt) -> tuple[int, bool, bytes]:
    # A retry may be cancelled before it makes an attempt. The bytes only keep the order of arrival from deciding.
    return receipt.attempts, receipt.status != PUBLICATION_STATUS_FAILED, receipt.SerializeToString(deterministic=True)
