"""The `beamgym` command. Subcommands import the library only when they run, so that help is quick."""

import io
import os
import signal
import sys
import traceback

import click

from beamgym.cli.benchmark import benchmark
from beamgym.cli.evaluate import evaluate
from beamgym.cli.listing import list_all
from beamgym.cli.sites import export, trace
from beamgym.cli.train import play, train
from beamgym.version import __version__


@click.group(
    commands=[evaluate, benchmark, train, play, list_all, trace, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def beamgym() -> None:
    """Millimetre-wave beam management: environments, baselines and evaluation.

    Start with `beamgym evaluate`. `beamgym list` shows every environment, agent and option.
    Set BEAMGYM_DEBUG=1 to see the traceback of an error.
    """


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # whatever the terminal's encoding lacks
    # Leave as for Ctrl-C, so that workers stop and no half-written file stays.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return beamgym.main(arguments or ["--help"], "beamgym", standalone_mode=False, obj=arguments) or 0
    except click.Abort:
        click.echo("Interrupted.", err=True)
        return 130
    except SystemExit as error:  # a user's code must not end the command as if it had succeeded
        place = traceback.extract_tb(error.__traceback__)[-1]
        if place.filename == click.core.__file__:  # the output was closed, as by `| head`
            raise
        click.echo(f"Error: {place.filename}, line {place.lineno}, exits before the work is done", err=True)
        return 2
    except (click.ClickException, ValueError, OSError) as error:
        if os.environ.get("BEAMGYM_DEBUG"):
            raise
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        click.echo(f"Error: {' '.join(message.split())}", err=True)
        return 2
    finally:
        signal.signal(signal.SIGTERM, previous)
