"""A user's torch model, from `FILE.py:FACTORY` and a weights file."""

import inspect
import re
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Callable, Mapping, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from toolchain.support.errors import InputError
from toolchain.support.weights import Prepare, load_weights


def load_factory(spec: str) -> Callable[..., Any]:
    """The function or class that `FILE.py:FACTORY` names. This runs the file, as importing it would."""
    file, _, name = spec.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"{spec!r} is not of the form FILE.py:FACTORY")
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"there is no file {file}")
    # A name of its own, so that a user's models.py shadows nothing; its folder, to find its siblings.
    module_spec = spec_from_file_location(f"user_model_{zlib.crc32(bytes(path)):08x}", path)
    assert module_spec and module_spec.loader
    module = sys.modules[module_spec.name] = module_from_spec(module_spec)
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    try:
        module_spec.loader.exec_module(module)
    except Exception as error:
        raise InputError(f"running {file} failed: {described(error)}") from error
    if not callable(factory := getattr(module, name, None)):
        raise InputError(f"{file} defines no function or class named {name}")
    return factory


def build(factory: Callable[..., Any], options: Mapping[str, Any] | None = None, **offered: Any) -> nn.Module:
    """Call a factory with `options`, and with those of `offered` that it has a parameter for."""
    name = getattr(factory, "__name__", "the factory")
    if isinstance(factory, nn.Module):
        return factory
    wanted = inspect.signature(factory).parameters
    try:
        model = factory(**{**{key: offered[key] for key in offered if key in wanted}, **(options or {})})
    except Exception as error:
        raise InputError(f"calling {name} failed: {described(error)}") from error
    if not isinstance(model, nn.Module):
        raise InputError(f"{name} returns a {type(model).__name__}, not a torch.nn.Module")
    return model


def described(error: Exception) -> str:
    """With the last place in the user's own code that it came through."""
    libraries = str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
    places = [
        f" ({frame.filename}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file() and not any(map(Path(frame.filename).is_relative_to, libraries))
    ]
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno})"
    return f"{type(error).__name__}: {error}{''.join(places[-1:])}"


def load_module(spec: str, weights: Path | str | None = None, prepare: Prepare | None = None) -> nn.Module:
    """The model that `FILE.py:FACTORY` makes, ready for inference. Without `weights` it must load its own."""
    if weights is not None:
        model = build(load_factory(spec))
        load_weights(model, weights, prepare)
        return model.eval()
    with _RandomDraws() as draws:
        model = build(load_factory(spec))
    learnt = {name: values for name, values in model.named_parameters() if draws.is_weight(values)}
    untrained = [name for name, values in learnt.items() if values in draws]
    for name in untrained:
        refusal = _refusing(f"{spec} leaves {name} at its random start: give trained weights with --weights")
        if len(untrained) == len(learnt):
            refusal()
        # Only once it is called, since a head that inference never uses need not have been loaded.
        model.get_submodule(name.rpartition(".")[0]).register_forward_pre_hook(refusal)
    return model.eval()


def _refusing(message: str) -> Callable[..., None]:
    def refuse(*_: Any) -> None:
        raise InputError(message)

    return refuse


class _RandomDraws(TorchFunctionMode):
    """Remembers the weights that torch draws at random, by their values, until they are overwritten."""

    DRAWING = re.compile(r"(.*_)?(uniform|normal|orthogonal|randn?)(_|_like)?")
    SHAPING = re.compile(r"_*[ri]?(mul|div|truediv|add|sub|clamp|erfinv)_*")  # as in 0.01 * randn(...)

    def __init__(self) -> None:
        super().__init__()
        self._drawn: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, tensors = func.__name__, [*filter(torch.is_tensor, args)]
        if name == "copy_" and args[0] in self:
            self._drawn.remove(self._fingerprint(args[0]))
        is_random = self.DRAWING.fullmatch(name) or (
            self.SHAPING.fullmatch(name) and len(tensors) == 1 and tensors[0] in self
        )
        result = func(*args, **(kwargs or {}))
        if is_random and self.is_weight(result):
            self._drawn.add(self._fingerprint(result))
        return result

    def __contains__(self, values: torch.Tensor) -> bool:
        return self.is_weight(values) and self._fingerprint(values) in self._drawn

    @staticmethod
    def is_weight(values: Any) -> bool:
        is_filled = torch.is_tensor(values) and not nn.parameter.is_lazy(values) and not values.is_meta
        return is_filled and values.ndim > 1

    @staticmethod
    def _fingerprint(values: torch.Tensor) -> int:
        return hash(values.detach().cpu().float().numpy().tobytes())
