"""Prints executions and agent profiles."""

from wakeline.runtime.v1.execution_pb2 import AGENT_KIND_ACP, Execution, ExecutionStatus, Profile, Workspace
from wakeline_cli.views import listing, output
from wakeline_wording import figures

NO_PROFILE = "There is no agent profile. Add one to WAKELINE_AGENTS_FILE, or give `up` --model or --sandbox."
_LATEST_RUNS = 20

EXECUTIONS: listing.Columns = {
    "EXECUTION": lambda each: each.execution_id,
    "LAUNCHED": lambda each: figures.timestamp(each.create_time),
    "OWNER": lambda each: each.owner,
    "PROFILE": lambda each: each.profile,
    "STATUS": lambda each: status(each),
    "WHY": lambda each: each.error.message,
}
PROFILES: listing.Columns = {
    "PROFILE": lambda each: each.name,
    "VERSION": lambda each: each.version,
    "TIER": lambda each: each.tier,
    "AGENT": lambda each: _agent(each),
    "EXECUTORS": lambda each: ", ".join(each.executors),
    "MODES": lambda each: ", ".join(mode.name for mode in each.mcp_modes),
}


def status(execution: Execution) -> str:
    return "stopping" if execution.stopping else figures.enum_label(ExecutionStatus, execution.status)


def overview(execution: Execution) -> None:
    error = execution.error
    output.fields(
        f"Execution {execution.execution_id}: {status(execution)}",
        {
            "Why": error.reason and f"{error.message} ({error.reason})",
            "Stopped by": error.stopped_by,
            "Profile": execution.profile,
            "Mode": execution.mcp_mode,
            "Owner": execution.owner,
            "Session": execution.session_id,
            "ACP session": execution.acp_session_id,
            "Task": execution.task_id,
            "Parent run": execution.parent_run_id,
            "Workspace": _workspace(execution.workspace),
            "Executor": execution.executor,
            "Metadata": ", ".join(f"{key}={value}" for key, value in sorted(execution.metadata.items())),
            "Launched": figures.timestamp(execution.create_time),
            "Started": figures.timestamp(execution.start_time),
            "Ended": figures.timestamp(execution.end_time),
            "Exit code": execution.HasField("exit_code") and str(execution.exit_code),
            "Page": execution.url,
        },
    )
    earlier = max(0, len(execution.run_ids) - _LATEST_RUNS)
    runs = [f"({earlier:,} earlier ones)"] * bool(earlier) + execution.run_ids[earlier:]
    texts = {
        "Runs": "\n".join(runs),
        "Last answer": execution.last_answer + "…" * execution.last_answer_truncated,
        "Standard error": error.stderr_tail,
    }
    for heading, text in texts.items():
        if text:
            output.heading(heading)
            output.line(text)
    state = "Never sent" if execution.HasField("end_time") else "Waiting"
    for each in execution.undelivered_inputs:
        output.heading(f"{state}: the run {each.run_id}" + (f", from {each.sent_by}" if each.sent_by else ""))
        output.line(each.prompt + "…" * each.prompt_truncated or "(no text)")
        for name in each.attachment_names:
            output.line(f"[attached: {name}]", style="dim")


def _workspace(workspace: Workspace) -> str:
    if workspace.repository_id:
        return f"a checkout of {workspace.repository_id}"
    return workspace.path or ("an empty folder, removed at the end" if workspace.ephemeral else "")


def _agent(profile: Profile) -> str:
    if profile.kind == AGENT_KIND_ACP:
        return "outside (ACP)"
    return f"{profile.provider}:{profile.model}" + " (simulated)" * profile.simulated
