"""`wakeline executions`: launches, watches and controls agents."""

from wakeline_cli.command_tree import App
from wakeline_cli.commands.executions import control, inspection, launch_and_resume, run

app = App("Launch agents, talk to them, watch them and stop them.")

app.command()(run.run)
app.command()(launch_and_resume.launch)
app.command()(launch_and_resume.resume)
app.command()(inspection.watch)
app.command()(control.stop)
app.command()(inspection.show)
app.command("list")(inspection.list_executions)
app.command()(inspection.profiles)
app.command()(control.mode)
app.command()(control.allow)
app.command()(control.reject)
