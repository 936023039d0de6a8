"""The `wxb` command. Subcommands come from entry points, and only the one called is imported."""

import io
import os
import signal
import sys
from importlib.metadata import distribution

import click

from wxb.errors import WxbError
from wxb.text import printable


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(distribution("wxb").entry_points.select(group="wxb.commands").names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = distribution("wxb").entry_points.select(group="wxb.commands", name=cmd_name)
        return next((entry.load() for entry in found), None)


@click.group(
    cls=_Commands,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
)
@click.version_option(package_name="wxb", message="wxb %(version)s")
def wxb() -> None:
    """Train a linear image classifier, W·x + b, and serve it over HTTP."""


def main() -> None:
    """Run a command. A user's mistake ends as one line on standard error."""
    # Every command spreads its own work over the CPUs. BLAS reads these as numpy is imported.
    for variable in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        os.environ[variable] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Leaving by an exception, as Ctrl-C does, removes temporary and half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(wxb.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "wxb"
        _fail(f"{error.format_message()} See '{command} --help'.", 2)
    except click.Abort:
        _fail("Interrupted.", 130)
    except WxbError as error:
        _fail(str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(
            f"{where}{error.strerror or error}. Check the path, its permissions and the free space."
        )
    except MemoryError:
        _fail("Out of memory. Use fewer images, a smaller --size or fewer --filters.")


def _fail(message: str, status: int = 1) -> None:
    click.echo(f"Error: {printable(message)}", err=True)
    sys.exit(status)
