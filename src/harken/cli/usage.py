"""What to say of a command line that cannot be parsed, and how help lists decoding options."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import (
    App,
    CycloptsError,
    MissingArgumentError,
    UnknownCommandError,
    UnknownOptionError,
    UnusedCliTokensError,
)
from pydantic import ValidationError

from harken.storage import exists

if TYPE_CHECKING:
    from cyclopts.help import HelpPanel
    from rich.console import Console, ConsoleOptions

FIRST_STEPS = """\
To begin: `harken transcribe talk.mp3`, or `harken serve`.

For a model of your own: prepare, train, export, evaluate. `harken COMMAND --help` explains each."""
EVERYDAY_OPTIONS = {
    *("--language", "--hotwords", "--lm", "--written-form", "--final-model"),
    *("--chunk-ms", "--endpoint-ms", "--vad", "--method", "--beam", "--threads"),
}


def explain(error: CycloptsError, app: App, arguments: Sequence[str]) -> str:
    if isinstance(invalid := error.__cause__, ValidationError):
        problem = invalid.errors()[0]
        return f"--{str(problem['loc'][0]).replace('_', '-')}: {problem['msg']}"
    command, said = arguments[0], " ".join(str(error).split())
    see_help = f"see harken {command} --help"
    match error:
        case MissingArgumentError(argument=argument) if argument:
            described = app[command].assemble_argument_collection(parse_docstring=True)
            meaning = next(each.parameter.help for each in described if each.name == argument.name)
            wanted = argument.name + " a value" * (argument.name in arguments[1:])
            return f"give {wanted}. {' '.join((meaning or '').split())}".replace("`", "")
        case UnusedCliTokensError(unused_tokens=[unused, *_]):
            remedy = "a model goes after --model" if _lacks_model(arguments) else see_help
            return f"'{unused}' is one argument too many; {remedy}"
        case UnknownCommandError() if exists(Path(command)):
            return f"a command comes first, as in: harken transcribe {command}"
        case UnknownCommandError():
            return f"{said.partition(' Available commands')[0]} harken --help lists the commands."
        case UnknownOptionError() if "Did you mean" not in said:
            if command == "train":
                return f"{said} Change the recipe as in train.max_minutes=60, or {see_help}"
            return f"{said} For the options, {see_help}"
    return said


def _lacks_model(arguments: Sequence[str]) -> bool:
    return arguments[0] in ("serve", "evaluate", "tune") and "--model" not in arguments


def brief_panel(console: Console, options: ConsoleOptions, panel: HelpPanel) -> None:
    """Weights and limits that few people set are only named, so that the rest can be found."""
    from cyclopts.help import DefaultFormatter

    everyday = [entry for entry in panel.entries if entry.names[0] in EVERYDAY_OPTIONS]
    others = ", ".join(e.names[0] for e in panel.entries if e.names[0] not in EVERYDAY_OPTIONS)
    DefaultFormatter()(console, options, panel.copy(entries=everyday))
    console.print(f"harken tune --help explains the finer ones: {others}\n", highlight=False)
