"""`wakeline reviews`: tasks, what they publish, and the calls that wait for an operator."""

from wakeline_cli.command_tree import App
from wakeline_cli.commands.reviews import approvals, outcomes, publications, tasks

app = App("Follow reviews on their way to GitHub.")

app.command("list")(tasks.list_tasks)
app.command()(tasks.show)
app.command()(tasks.request)
app.command()(outcomes.acceptance)
app.command()(outcomes.refresh)
app.add_typer(publications.app, name="publications")
app.add_typer(approvals.app, name="approvals")
