"""The `bisect-kernel` command, and its one error handler."""

import signal
import sys
from contextlib import suppress
from typing import Any

import click

from bisector.cli import evidence, investigate, setup
from bisector.cli.output import clear_status
from bisector.errors import Mistake

_MISTAKE, _INTERRUPT = 2, 130
_ABORT_GIT_BISECT = 128
"""git bisect would take exit 2 for a bad commit."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            message, code = "Interrupted. `bisect-kernel resume` goes on from here.", _INTERRUPT
        except BrokenPipeError:
            raise
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "bisect-kernel"
            message, code = f"Error: {error.format_message()} See `{command} --help`.", _MISTAKE
        except Mistake as error:
            message, code = f"Error: {error}", _MISTAKE
        except OSError as error:
            message, code = f"Error: {error}. Check that path, and the free space.", _MISTAKE
        with suppress(OSError):  # The terminal may be what has gone.
            clear_status()
            click.echo(message, err=True)
        is_predicate = ctx.invoked_subcommand == "predicate"
        raise SystemExit(_ABORT_GIT_BISECT if is_predicate and code == _MISTAKE else code)


@click.group(
    cls=_Commands,
    commands=[*investigate.COMMANDS, *evidence.COMMANDS, *setup.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: bisect-kernel demo",
)
@click.version_option(package_name="bisect-kernel")
def main() -> None:
    """Find the commit and the lines behind a flaky GPU kernel bug, and prove a fix."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # Respect nohup.
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
