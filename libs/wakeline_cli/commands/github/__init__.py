"""`wakeline github`: manages connections, repositories, reviewers, policies, account links and webhooks."""

from functools import partial

from wakeline_cli.command_tree import App
from wakeline_cli.commands.github import connections, deliveries, links, policy, repositories, reviewers

app = App("Connect GitHub, and choose what is reviewed.")

_connections = partial(app.command, rich_help_panel="Connections")
_connections()(connections.manifest)
_connections()(connections.connect)
_connections("list")(connections.list_connections)
_connections()(connections.show)
_connections()(connections.rotate)
_connections()(connections.reseal)
_connections()(connections.disconnect)

app.add_typer(repositories.app, name="repositories", rich_help_panel="What is reviewed")
app.add_typer(reviewers.app, name="reviewers", rich_help_panel="What is reviewed")
app.add_typer(policy.app, name="policy", rich_help_panel="What is reviewed")
app.add_typer(links.app, name="links", rich_help_panel="What is reviewed")
app.add_typer(deliveries.app, name="deliveries", rich_help_panel="What happened")
app.command(rich_help_panel="What happened")(deliveries.activity)
