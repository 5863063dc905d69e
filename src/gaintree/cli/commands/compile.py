"""`gaintree compile`: fill the kernel cache for this processor."""

from typing import Annotated

import typer

from gaintree.cli.output import print_info
from gaintree.precompile.jobs import GROUPS
from gaintree.precompile.runner import compile_for_host


def run_command(
    only: Annotated[
        str | None, typer.Option(help=f"Compile one job: {', '.join(GROUPS)}.", metavar="JOB")
    ] = None,
) -> None:
    groups = [only] if only else GROUPS
    print_info(f"Compiling for {', '.join(groups)}.")
    compile_for_host(groups)
    print_info("Done.")
