"""The commands that build and run."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bisector.cli import options
from bisector.cli.grouped_help import Grouped
from bisector.cli.options import given
from bisector.cli.output import finish, print_json, progress_display
from bisector.cli.streams import echo

if TYPE_CHECKING:
    from bisector.api import Result

_command = partial(click.command, cls=Grouped)
_save_patch = click.option(
    "--save-patch", type=click.Path(path_type=Path, dir_okay=False, writable=True),
    help="Write the narrowed patch to this file.",
)  # fmt: skip


def _call(function: Callable[..., "Result"], flags: dict[str, Any], **more: Any) -> "Result":
    """Call a function of the API with the flags that the user gave, and show its progress."""
    with progress_display() as progress:
        return function(**given(flags), **more, progress=progress)


@click.command(epilog="Example: bisect-kernel demo")
@options.output
def demo(as_json: bool, templates: Path | None) -> None:
    """Find a real race and prove its fix; needs no GPU."""
    from bisector.demo import run_demo

    with progress_display() as progress:
        found = run_demo(progress)
    if as_json:  # Users' scripts expect the validation under the JSON key "validate".
        stages = {stage["command"]: stage for stage in found.data["stages"]}
        found = replace(found, data=found.data | {"validate": stages.get("validate")})
    finish(found, as_json, templates)


@_command(epilog="Example: bisect-kernel triage --good v1.0 --build make --run ./fixture")
@click.option("--good", metavar="REV", help="A revision where the fixture passes. Optional.")
@click.option("--bad", metavar="REV", help="A revision where the fixture fails. Default: HEAD.")
@options.path("--fix", multiple=True, metavar="PATCH|REV", help="A fix to validate. Repeatable.")
@options.pr
@options.bench
@options.over
@options.switch("first-parent", "Do not look inside merged branches.")
@options.case
@options.output
def triage(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Find the commit, the lines and the releases, and test a fix."""
    from bisector import api

    finish(_call(api.triage, rest), as_json, templates)


@_command(epilog="Example: bisect-kernel check fp8-scale-wave --tags 'v4.*' --runs 3")
@click.option("--rev", "revs", multiple=True, metavar="REV", help="Default: HEAD. Repeatable.")
@click.option(
    "--tags", multiple=True, metavar="GLOB", help="Also every tag that matches. Repeatable."
)
@click.option(
    "--compare",
    multiple=True,
    metavar="GLOB|REV",
    help="Compare the source of these, and build nothing. Repeatable.",
)
@options.path(
    "--fix", metavar="PATCH|REV", help="With --compare: compare the files that this touches."
)
@click.option("--runs", type=int, metavar="N", help="Runs at each revision. Default: 10.")
@options.over_several
@options.ends_of_axis
@options.also
@options.case
@options.output
def check(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Does it fail here? Which releases are affected?"""
    from bisector import api

    if (rest["good"] or rest["bad"]) and not (rest["over"] or rest["case"]):
        raise click.UsageError("--good and --bad need --over. Give commits with --rev.")
    finish(_call(api.check, rest), as_json, templates)


@_command(epilog="Example: bisect-kernel start --good v1.0 --build make --run ./fixture")
@click.option(
    "--good",
    metavar="REV",
    help="A revision where the fixture passes. Give one newer than --bad to find a fix.",
)
@click.option("--bad", metavar="REV", help="A revision where the fixture fails. Default: HEAD.")
@options.over
@click.option("--rev", metavar="REV", help="With --over: the source. Default: HEAD.")
@options.switch("first-parent", "Do not look inside merged branches.")
@click.option("--narrow", is_flag=True, help="Go on to find the commit's hunks.")
@_save_patch
@options.case
@options.output
def start(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Which commit did it?"""
    from bisector import api

    if rest["rev"] and not (rest["over"] or rest["case"]):
        raise click.UsageError("--rev needs --over. Give the failing commit with --bad.")
    finish(_call(api.bisect, rest), as_json, templates)


@_command(
    epilog="Example: bisect-kernel narrow case.toml --commit 8cd5bef43 --save-patch bug.patch"
)
@click.option("--commit", required=True, metavar="REV", help="The commit to take apart.")
@_save_patch
@options.case
@options.output
def narrow(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Which hunks of a commit did it?"""
    from bisector import api

    finish(_call(api.narrow, rest), as_json, templates)


@_command(epilog="Example: bisect-kernel locate model-mailbox")
@click.option("--rev", metavar="REV", help="Default: HEAD.")
@options.case
@options.output
def locate(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """At which synchronisation point is the race?"""
    from bisector import api

    finish(_call(api.locate, rest), as_json, templates)


@_command(epilog="Example: bisect-kernel shrink --over K=128..4096:128 --run './fixture $K'")
@click.option("--rev", metavar="REV", help="Default: HEAD.")
@click.option(
    "--over", multiple=True, metavar="NAME=VALUES",
    help="A variable, as NAME=A,B,C from small to large, or NAME=LO..HI[:STEP]. Repeatable.",
)  # fmt: skip
@options.case
@options.output
def shrink(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """What are the smallest sizes that still fail?"""
    from bisector import api

    finish(_call(api.shrink, rest), as_json, templates)


@_command(epilog="Example: bisect-kernel validate --fix fix.patch --build make --run ./fixture")
@click.option("--rev", metavar="REV", help="The commit to patch. Default: HEAD.")
@options.path(
    "--fix", multiple=True, metavar="PATCH|REV",
    help="A patch, commit or range. Default: your uncommitted edits. Repeatable.",
)  # fmt: skip
@options.pr
@options.bench
@options.path(
    "--revert", metavar="PATCH", help="Applied on top of the fix. Default: the fix reversed."
)
@options.path(
    "--tests", multiple=True, metavar="PATH",
    help="A file or folder of tests. No other file then counts as one. Repeatable.",
)  # fmt: skip
@click.option("--each-hunk", is_flag=True, help="Also find which hunks of the fix are needed.")
@options.also
@options.case
@options.output
def validate(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Does this patch really fix it?"""
    from bisector import api

    finish(_call(api.validate, rest), as_json, templates)


def _confirm() -> bool:
    return click.confirm("Run these commands?", err=True)


@click.command(epilog="Example: bisect-kernel resume --budget 2h")
@options.one_id
@options.path("--repo", metavar="DIR", help="Where the repository is now, if it has moved.")
@options.limits
@options.output
def resume(as_json: bool, templates: Path | None, **rest: Any) -> None:
    """Go on with an investigation, by default the latest of your own."""
    from bisector import api

    confirm = _confirm if sys.stdin.isatty() and sys.stderr.isatty() else None
    resumed = _call(api.resume, rest, confirm=confirm)
    finish(api.pipeline_result(resumed.id), as_json, templates)


@_command(epilog="Example: git bisect run bisect-kernel predicate --build make --run ./fixture")
@click.option(
    "--runs", type=int, metavar="N", help="Default: as many as the failure rate so far needs."
)
@options.case
@options.as_json
def predicate(runs: int | None, as_json: bool, **rest: Any) -> None:
    """Judge HEAD for `git bisect run`.

    Exits with 0 for good, 1 for bad, 125 for skip, and 128, which stops git, for a mistake.
    """
    from bisector import api
    from bisector.commands import predicate as git_bisect
    from bisector.errors import Mistake
    from bisector.strategy.observed.results import IF_DYING_IS_THE_BUG

    keys = {
        key: value for key, value in given(rest).items() if key not in ("case", "repo", "rebuild")
    }
    revs = git_bisect.revisions(rest["case"], rest["repo"], keys)
    runs = None if revs[1:] else runs
    result = _call(api.check, rest, revs=revs, runs=runs, also=[])
    row = result.data["revisions"][-1]
    if result.verdict == "inconclusive" or row["machine_fault"]:
        problem = row["reason"] or result.headline
        if row["machine_fault"] and row["runs"]:
            problem = f"some runs passed, and others died ({problem}); {IF_DYING_IS_THE_BUG}"
        raise Mistake(f"{problem}. Correct that, and run git bisect again.")
    print_json(result.data) if as_json else echo(result.headline)
    sys.exit(git_bisect.exit_code(result.data["revisions"]))


COMMANDS = [demo, triage, check, start, narrow, locate, shrink, validate, resume, predicate]
