from pydantic import Field

from wakeline_chassis.settings import ServiceSettings


class HistorySettings(ServiceSettings):
    emit_entries_appended: bool = Field(False, description="Sends an `EntriesAppended` event for every append.")
