"""``testbed stage``."""

import typer

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Home, move and show the stage."
)
