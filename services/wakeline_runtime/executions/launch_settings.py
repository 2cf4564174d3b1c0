"""Combines a launch request, its base settings, its session and its profile into an execution's settings."""

import copy
from collections.abc import Sequence
from typing import Any

from wakeline._ids_and_utf8 import is_id
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline.runtime.v1.execution_pb2 import Workspace
from wakeline.runtime.v1.service_pb2 import LaunchRequest, LaunchSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_runtime.config.agents_schema import TASK_REPOSITORY, ModelChoice, Profile

MAX_METADATA = 64
MAX_METADATA_BYTES = 64 * 2**10

# Prefixes in a session's `workspace` setting, for a workspace that is not a path.
_EPHEMERAL = "ephemeral:"
_REPOSITORY = "repository:"


def merge_with_base(request: LaunchRequest) -> LaunchSettings:
    settings = copy.copy(request.base)
    for field, value in request.ListFields():
        if isinstance(value, str) and field.name not in ("execution_id", "result_schema"):
            setattr(settings, field.name, value)
    if is_chosen(request.workspace):
        settings.workspace.CopyFrom(request.workspace)
    settings.metadata.update(request.metadata)
    if len(settings.metadata) > MAX_METADATA:
        raise InvalidArgument({"metadata": f"has more than {MAX_METADATA} keys, with those of base"})
    if sum(len(f"{key}{value}".encode()) for key, value in settings.metadata.items()) > MAX_METADATA_BYTES:
        raise InvalidArgument({"metadata": f"has more than {MAX_METADATA_BYTES >> 10} KiB, with that of base"})
    if request.result_schema and settings.task_id:
        raise InvalidArgument({"result_schema": "is not for a task, whose result is its review or comment"})
    if not settings.profile:
        raise InvalidArgument({"profile": "is required"})
    if not any((settings.prompt, settings.attachments, settings.session_id, settings.acp_session_id, settings.task_id)):
        raise InvalidArgument({"prompt": "is required, unless there is a session to continue or a task"})
    return settings


def labels(settings: LaunchSettings) -> dict[str, str]:
    """Returns the metadata that is also put on the execution's runs. A label is an id, and never holds prose."""
    return {key: value for key, value in settings.metadata.items() if is_id(value)}


def with_defaults(
    given: LaunchSettings, profile: Profile, session: SessionSettings, *, needs_workspace: bool
) -> LaunchSettings:
    """Fills in a launch's defaults. A value that the profile forbids is an error, or ignored if from the session."""
    if given.acp_session_id and not profile.is_acp:
        raise InvalidArgument({"acp_session_id": "is only for an outside agent"})
    settings = copy.copy(given)
    models = [str(model) for model in profile.models]
    settings.executor = one_of("executor", given.executor, profile.executors)
    settings.mcp_mode = one_of("mcp_mode", given.mcp_mode, list(profile.modes))
    settings.model = one_of("base.model", given.model, models, preferred=str(model_of(session, profile)))
    settings.effort = one_of("base.effort", given.effort, profile.efforts, preferred=session.effort)
    if not is_chosen(given.workspace):
        settings.ClearField("workspace")
        if given.task_id and profile.checkout:
            settings.workspace.repository_id = TASK_REPOSITORY
        elif needs_workspace:
            settings.workspace.CopyFrom(workspace_of(session))
    return settings


def one_of(field: str, given: str, allowed: Sequence[str], *, preferred: str = "") -> str:
    if given and given not in allowed:
        problem = (
            f"must be one of the profile's: {', '.join(allowed)}" if allowed else "is not one that the profile takes"
        )
        raise InvalidArgument({field: problem})
    return given or (preferred if preferred in allowed else next(iter(allowed), ""))


def is_chosen(workspace: Workspace) -> bool:
    return bool(workspace.path or workspace.repository_id or workspace.ephemeral)


def model_of(session: SessionSettings, profile: Profile) -> ModelChoice:
    """Returns the profile's first model that matches what the session names: a provider, a model, both or neither."""
    named = ModelChoice(session.provider_profile, session.model)
    fitting = (
        model for model in profile.models if named.provider in ("", model.provider) and named.model in ("", model.model)
    )
    return next(fitting, named)


def workspace_of(session: SessionSettings) -> Workspace:
    """Returns the workspace that a session names. A task's checkout is private, so a fork gets an empty folder."""
    if session.workspace in ("", _EPHEMERAL, _REPOSITORY + TASK_REPOSITORY):
        return Workspace(ephemeral=True)
    if session.workspace.startswith(_REPOSITORY):
        return Workspace(repository_id=session.workspace.removeprefix(_REPOSITORY))
    return Workspace(path=session.workspace)


def session_settings(settings: LaunchSettings) -> SessionSettings:
    workspace, (provider, model) = settings.workspace, ModelChoice.parse(settings.model)
    if workspace.path:
        name = f"./{workspace.path}" if workspace.path.startswith((_EPHEMERAL, _REPOSITORY)) else workspace.path
    elif workspace.repository_id:
        name = _REPOSITORY + workspace.repository_id
    else:
        name = _EPHEMERAL if workspace.ephemeral else ""
    return SessionSettings(workspace=name, provider_profile=provider, model=model, effort=settings.effort)


def columns(settings: LaunchSettings) -> dict[str, Any]:
    """Splits launch settings into the fields of an `Execution`."""
    own = {name: getattr(settings, name) for name in ("profile", "task_id", "mcp_mode", "acp_session_id")}
    kept = copy.copy(settings)
    for name in (*own, "prompt", "attachments", "session_id", "owner"):
        kept.ClearField(name)  # type: ignore[arg-type]
    return {**own, "settings": kept}
