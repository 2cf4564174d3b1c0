"""Implements `TenantSettingsService`, which reads and updates a tenant's settings in one service."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from decimal import Decimal

from wakeline.tenants.v1 import service_pb2 as pb
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import Aborted, FailedPrecondition, InvalidArgument, PermissionDenied
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.protobuf_conversion import duration
from wakeline_chassis.tenants import settings
from wakeline_chassis.tenants.settings import RETENTION, RETENTION_SUBJECT, RateLimitRefresher, TenantSettings

SERVICE = pb.DESCRIPTOR.services_by_name["TenantSettingsService"]

CheckSpend = Callable[[Transaction], Awaitable[None]]

_SHORTEST_RETENTION = timedelta(seconds=1)
_LONGEST_RETENTION = timedelta(days=36_525)


class SettingsChanged(Aborted):
    reason = "ETAG_MISMATCH"
    message = "The tenant's settings have changed since that etag was read."


class RetentionUnsupported(FailedPrecondition):
    reason = "RETENTION_UNSUPPORTED"
    message = "This service does not support a retention period."


class SearchUnsupported(FailedPrecondition):
    reason = "SEARCH_UNSUPPORTED"
    message = "This service has no search to turn off."


class SpendThresholdUnsupported(FailedPrecondition):
    reason = "SPEND_THRESHOLD_UNSUPPORTED"
    message = "This service does not add up spend. Set the threshold in the trajectory service."


@dataclass(frozen=True)
class TenantSettingsServicer:
    database: Database
    rates: RateLimitRefresher
    deployment_rate: int
    retention_supported: bool
    # Builds or removes the tenant's search index, given whether search is on. None if the service has no search.
    switch_search: Callable[[Transaction, bool], Awaitable[None]] | None = None
    # Has the day's spend compared with a new threshold. None if the service does not add up spend.
    check_spend: CheckSpend | None = None

    async def GetTenantSettings(self, _: pb.GetTenantSettingsRequest, caller: Caller) -> pb.GetTenantSettingsResponse:
        async with self.database.transaction(caller) as tx:
            return pb.GetTenantSettingsResponse(settings=self._message(await settings.read(tx)), tenant=caller.tenant)

    async def UpdateTenantSettings(
        self, request: pb.UpdateTenantSettingsRequest, caller: Caller
    ) -> pb.UpdateTenantSettingsResponse:
        async with self.database.transaction(caller) as tx:
            before = await settings.lock(tx)
            after = self._changed(before, request, caller)
            # A retry changes nothing, and must not fail on the etag that its first attempt advanced.
            if after != before:
                if request.etag not in ("", before.etag):
                    raise SettingsChanged
                after = replace(after, revision=before.revision + 1)
                await settings.write(tx, after)
            if after.retention not in (None, before.retention):
                tx.schedule(RETENTION, RETENTION_SUBJECT)
            if self.switch_search and after.search_disabled != before.search_disabled:
                await self.switch_search(tx, not after.search_disabled)
            if self.check_spend and after.daily_spend_threshold != before.daily_spend_threshold:
                await self.check_spend(tx)
        await self.rates.refresh()
        return pb.UpdateTenantSettingsResponse(settings=self._message(after))

    def _changed(self, now: TenantSettings, request: pb.UpdateTenantSettingsRequest, caller: Caller) -> TenantSettings:
        if request.HasField("retention"):
            retention = request.retention.ToTimedelta() or None
            if retention and not _SHORTEST_RETENTION <= retention <= _LONGEST_RETENTION:
                raise InvalidArgument({"retention": "must be from 1 second to 100 years, or zero"})
            if retention and not self.retention_supported:
                raise RetentionUnsupported
            now = replace(now, retention=retention)
        if request.HasField("calls_per_second") and request.calls_per_second != now.calls_per_second:
            if request.calls_per_second > self.deployment_rate and caller.role is not Role.PLATFORM:
                raise PermissionDenied(f"Only the platform role may allow over {self.deployment_rate} calls a second.")
            now = replace(now, calls_per_second=request.calls_per_second or None)
        if request.HasField("search_disabled"):
            if request.search_disabled and not self.switch_search:
                raise SearchUnsupported
            now = replace(now, search_disabled=request.search_disabled)
        return self._with_threshold(now, request.daily_spend_threshold) if request.daily_spend_threshold else now

    def _with_threshold(self, now: TenantSettings, dollars: str) -> TenantSettings:
        threshold = Decimal(dollars) or None
        if threshold and not self.check_spend:
            raise SpendThresholdUnsupported
        return replace(now, daily_spend_threshold=threshold)

    def _message(self, stored: TenantSettings) -> pb.TenantSettings:
        return pb.TenantSettings(
            retention=duration(stored.retention),
            calls_per_second=stored.calls_per_second or 0,
            etag=stored.etag,
            deployment_calls_per_second=self.deployment_rate,
            retention_supported=self.retention_supported,
            search_disabled=stored.search_disabled,
            search_supported=self.switch_search is not None,
            daily_spend_threshold=f"{stored.daily_spend_threshold:f}" if stored.daily_spend_threshold else "",
            daily_spend_threshold_supported=self.check_spend is not None,
        )
