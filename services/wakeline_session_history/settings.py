from pydantic import Field

from wakeline_chassis.settings import ServiceSettings


class HistorySettings(ServiceSettings):
    emit_entries_appended: bool = Field(False, description="Sends an `EntriesAppended` event for every append.")
    compress_entries: bool = Field(True, description="Compresses new entries, which a 0.1.0 replica then cannot read.")
    trajectory_deployed: bool = Field(
        True,
        description="Set it to false if you run no trajectory service. Otherwise retention waits for that service to"
        " say which sessions its regression sets need.",
    )
