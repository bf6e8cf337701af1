"""The commands that work from stored evidence."""

from contextlib import closing
from pathlib import Path

import click

from bisector.cli import options
from bisector.cli.output import print_json, print_results
from bisector.errors import Mistake


@click.command(epilog="Example: bisect-kernel report start-1a2b3c4d validate-5e6f7a8b")
@options.ids
@options.output
def report(ids: tuple[str, ...], as_json: bool, templates: Path | None) -> None:
    """Print one report on these investigations, or the latest."""
    from bisector import api

    results = [api.result(name) for name in ids or [None]]
    if as_json and len(results) > 1:
        print_json(results[0].data | {"investigations": [result.data for result in results]})
    else:
        print_results(results, as_json, templates)


@click.command(epilog="Example: bisect-kernel patch --reverse > candidate.patch")
@options.one_id
@click.option("--reverse", is_flag=True, help="Print its reverse, a candidate fix.")
def patch(id: str | None, reverse: bool) -> None:
    """Print the smallest patch that a narrowing found."""
    from bisector import api

    result = api.result(id)
    if not (text := result.data.get("reverse" if reverse else "patch")):
        raise Mistake(f"{result.id} has no patch. Give the ID of a `narrow` that found one.")
    click.echo(text.encode(errors="surrogateescape"), nl=False)


@click.command(epilog="Example: bisect-kernel export -o bug.evidence.gz start-1a2b3c4d")
@options.ids
@click.option(
    "--output",
    "-o",
    required=True,
    type=click.Path(path_type=Path, dir_okay=False),
    help="The file to write.",
)
def export(ids: tuple[str, ...], output: Path) -> None:
    """Write evidence to one file, for another machine."""
    from bisector.evidence.exchange import export_file
    from bisector.evidence.store import Store

    with closing(Store()) as store:
        names = list(dict.fromkeys(store.resolve(name) for name in ids or [None]))
        export_file(store, names, output)
    click.echo(f"Wrote {', '.join(names)} to {output}")


@click.command("import", epilog="Example: bisect-kernel import bug.evidence.gz")
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
def import_(file: Path) -> None:
    """Read exported evidence, to report on it or resume it.

    Importing runs nothing; resuming runs the commands that the file holds.
    """
    from bisector.evidence.exchange import import_file
    from bisector.evidence.store import Store

    with closing(Store()) as store:
        click.echo("\n".join(import_file(store, file)))


COMMANDS = [report, patch, export, import_]
