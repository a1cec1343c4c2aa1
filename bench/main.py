"""The entry point: gathers the sub-commands, and turns a refusal into one message and an exit status.

A sub-command is the function `command` in the module of its name. It imports what needs NumPy or torch
inside that function, so that `bench --help` stays quick.
"""

import atexit
import gc
import signal
import sys

import typer

from bench import (
    baseline,
    compare,
    convert,
    energy,
    export,
    inspect,
    optimize,
    run,
    setup_lava,
    speed,
    study,
    sweep,
    train,
)
from bench.terminal import console
from toolchain.support.errors import CheckFailed, InputError

app = typer.Typer(
    help="Simulate, map and price spiking networks for Loihi-style chips.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (
    run,
    inspect,
    train,
    convert,
    optimize,
    export,
    energy,
    compare,
    baseline,
    sweep,
    study,
    speed,
    setup_lava,
):
    app.command(module.__name__.removeprefix("bench.").replace("_", "-"))(module.command)


def main() -> None:
    # Unwinding, where the default is to die on the spot, lets scratch files and children be cleaned up.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # The libraries make many lasting objects. Searching them for garbage takes a sixth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    console.explained.clear()
    try:
        app()
    except (InputError, CheckFailed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, CheckFailed) else 2)
    except MemoryError as error:
        print(f"error: this job needs more memory than there is. {error}".strip(), file=sys.stderr)
        sys.exit(2)
