from typing import Annotated, Literal

import typer

from wakeline_cli.command_tree import Root


def completion(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="`bash`, `zsh` or `fish`.")],
) -> None:
    """Print a script with which a shell completes commands, options and their choices.

    Put the example for your shell in `~/.bashrc`, in `~/.zshrc` after `compinit`, or in `config.fish`.

    Examples: `eval "$(wakeline completion bash)"`, `eval "$(wakeline completion zsh)"`,
    `wakeline completion fish | source`
    """
    Root({}, "").complete(f"source_{shell}")
