"""The library's shared options as flags, and the arguments that several commands have."""

import re
from collections.abc import Callable, Sequence
from dataclasses import Field
from typing import Annotated, Any, TypeVar, get_args, get_origin

from typer import Argument, BadParameter, Option

from toolchain.options import Options, choices_of, flag_of, signature_with
from toolchain.support.errors import require

Command = TypeVar("Command", bound=Callable)


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,9}([x,] ?[0-9]{1,9}){0,2}", text.lower()):
        raise BadParameter(f"{text} is not a shape such as 3x66x200, or a number of features")
    return tuple(map(int, re.split("[x,]", text.lower())))


Model = Annotated[str, Argument(help="A built-in model's name, or a .net or .nir file.", metavar="MODEL")]
Data = Annotated[
    str | None,
    Option(
        help="A file or a folder of arrays, images, events, video, CSV or EEG. [default: the model's]",
        metavar="PATH",
    ),
]
Force = Annotated[bool, Option("--force", help="Replace files that this command did not write.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else.")]


def flags(*groups: type[Options], without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Give a command these groups' options, which reach its `**given`. One that is left out is None."""

    def decorate(command: Command) -> Command:
        command.__signature__ = signature_with(command, groups, without, _as_flag)  # type: ignore[attr-defined]
        return command

    return decorate


def _as_flag(option: Field) -> dict[str, Any]:
    name, about = flag_of(option.name), option.metadata
    if option.type is bool:
        return {"default": False, "annotation": Annotated[bool, Option(name, help=about["help"])]}
    kinds = [get_origin(kind) or kind for kind in (option.type, *get_args(option.type))]
    default = about["unset"] if option.default is None else str(option.default)
    flag = Option(
        name,
        help=about["help"] + f" [default: {default}]" * bool(default),
        metavar=about["metavar"] or "|".join(choices_of(option)),
        parser=_shape if tuple in kinds else None,
    )
    kind = int if int in kinds else float if float in kinds else Any if tuple in kinds else str
    return {"default": None, "annotation": Annotated[kind, flag]}


def require_torch_for(model: str) -> None:
    require("torch", extra="onnx" if model.lower().endswith(".onnx") else "torch")
