"""The commands that help to get going, and to tidy up."""

import click

from bisector.cli import options
from bisector.cli.output import print_json


@click.command(epilog="Example: bisect-kernel cases")
@options.as_json
def cases(as_json: bool) -> None:
    """List the bundled cases, and what each needs."""
    from bisector.case.load import load_case
    from bisector.folders import bundled_cases

    loaded = [(load_case(str(file)), file.parent) for file in bundled_cases().values()]
    if as_json:
        keys = {"name", "summary", "needs", "gpu", "sanitizer"}
        print_json({"cases": [c.model_dump(include=keys) | {"folder": str(f)} for c, f in loaded]})
        return
    for case, _ in loaded:
        click.echo(f"{click.style(case.name, bold=True)}\n  {case.summary}\n  Needs: {case.needs}")


COMMANDS = [cases]
