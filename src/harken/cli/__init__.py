"""The command line. Each command imports what it needs only when it runs."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version

from cyclopts import App, CycloptsError, Parameter

from harken.cli.align import align
from harken.cli.console import log_to_stderr, report
from harken.cli.demo import demo
from harken.cli.evaluate import evaluate
from harken.cli.export import export
from harken.cli.import_wenet import import_wenet
from harken.cli.inspect import inspect
from harken.cli.lm import lm
from harken.cli.loadtest import loadtest
from harken.cli.prepare import prepare
from harken.cli.serve import serve
from harken.cli.status import status_line
from harken.cli.train import train
from harken.cli.transcribe import transcribe
from harken.cli.tune import tune
from harken.cli.usage import FIRST_STEPS, explain
from harken.errors import HarkenError, Interrupted

app = App(
    name="harken",
    help="Train speech recognisers and serve them live.",
    help_epilogue=FIRST_STEPS,
    version=lambda: version("harken"),
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
COMMANDS: tuple[Callable[..., int | None], ...] = (
    demo,
    transcribe,
    serve,
    loadtest,
    prepare,
    train,
    export,
    evaluate,
    tune,
    lm,
    align,
    inspect,
    import_wenet,
)
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order, help_epilogue="")


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    if list(arguments[:1]) == ["help"]:
        arguments = [*arguments[1:], "--help"]
    try:
        with status_line(), log_to_stderr():
            return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        report(explain(error, app, arguments))
        return 2
    except HarkenError as error:
        report(error)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        report(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt as stop:  # The status of a command that a signal has ended.
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    return 1
