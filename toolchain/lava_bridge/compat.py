"""Importing lava-nc 0.10.0 and lava-dl 0.6.0 on today's Python, NumPy and torch, with no file edited.

Both declare Python 3.10, NumPy 1 and torch 2.3. Each adaptation below says what breaks without it.
"""

import dataclasses
import multiprocessing
import sys
from functools import cache, partial
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from operator import methodcaller
from types import ModuleType
from typing import Any

import numpy as np

from toolchain.support.errors import InputError

NOT_INSTALLED = "this needs Lava: run bench setup-lava"


def is_installed() -> bool:
    """Whether both wheels are present. It imports nothing."""
    lava = find_spec("lava")
    folders = (lava and lava.submodule_search_locations) or []
    return all(PathFinder.find_spec(part, list(folders)) for part in ("magma", "lib"))


def require_lava() -> None:
    if not is_installed():
        raise InputError(NOT_INSTALLED)


def import_slayer() -> Any:
    """`lava.lib.dl.slayer`. Without torchvision or OpenCV, its object detection has only the models."""
    require_lava()
    if find_spec("torch") is None:
        raise InputError("this needs torch and Lava: run bench setup-lava")
    if not (find_spec("torchvision") and find_spec("cv2")):
        _stand_in_for_detection()
    slayer = import_module("lava.lib.dl.slayer")
    # This neuron's forward calls its own `spike` with an argument too few.
    slayer.neuron.adrf_iz.Neuron.forward = slayer.neuron.adrf.Neuron.forward
    # By name, as SLAYER is: both need torch, and the rest of this module must not.
    import_module(f"{__package__}.slayer_on_cuda").replace_kernels()
    return slayer


@cache
def import_netx(with_torch: bool = True) -> Any:
    """`lava.lib.dl.netx`, and Lava's runtime under it.

    netx wants torch only for resonate-and-fire neurons and for its host-side helpers. `with_torch=False`
    saves that import, and leaves this interpreter without SLAYER.
    """
    adapt_runtime()
    if with_torch:
        import_slayer()
    else:
        stand_in("lava.lib.dl.slayer.neuron.rf", neuron_params=None)
        stand_in("lava.lib.dl.netx.sequential_modules")
    netx = import_module("lava.lib.dl.netx")
    read = netx.utils.NetDict.__getitem__

    def read_numbers(self: Any, key: Any) -> Any:
        """An input layer's weight and bias go through `int`, which in NumPy 2 takes no array of one value."""
        value = read(self, key)
        is_transform = key in ("weight", "bias") and value.size == 1 and read(self, "type") == "input"
        return value.item() if is_transform else value

    netx.utils.NetDict.__getitem__ = read_numbers
    return netx


@cache
def adapt_runtime() -> None:
    """Make `lava.magma` and `lava.proc` work. Like any import of them, it sets the start method to fork."""
    from unittest.mock import patch

    require_lava()
    dataclass = dataclasses.dataclass

    def hashable_encoder(cls: Any = None, /, **options: Any) -> Any:
        """Python 3.11 refuses an unhashable default, which `ByteEncoder()` is."""
        if cls is not None and cls.__name__ == "ByteEncoder":
            options["unsafe_hash"] = True
        return dataclass(cls, **options)

    with (
        patch("dataclasses.dataclass", hashable_encoder),
        patch("multiprocessing.set_start_method", partial(multiprocessing.set_start_method, force=True)),
    ):
        conv = import_module("lava.proc.conv.models")
        import_module("lava.magma.compiler.var_model")
        import_module("lava.magma.runtime.message_infrastructure.multiprocessing")

    # NumPy has dropped `reshape(newshape=)`.
    port = import_module("lava.magma.core.process.ports.ports").ReshapePort
    port.get_transform_func_fwd = lambda self: methodcaller("reshape", self.shape)
    port.get_transform_func_bwd = lambda self: methodcaller("reshape", self.old_shape)

    # NumPy 2 keeps arithmetic on these in int8, which overflows at 128 channels or columns.
    for name in "kernel_size", "stride", "padding", "dilation", "groups":
        getattr(conv.AbstractPyConvModel, name).d_type = np.int32


def _stand_in_for_detection() -> None:
    """A package that loads each part once it is asked for, and without the module that draws boxes."""
    package = "lava.lib.dl.slayer.object_detection"
    folders = [f"{folder}/slayer/object_detection" for folder in import_module("lava.lib.dl").__path__]

    def part(name: str) -> Any:
        if name not in ("models", "yolo_base", "YOLOBase"):
            raise AttributeError(f"{package}.{name} needs torchvision and OpenCV")
        return part("yolo_base").YOLOBase if name == "YOLOBase" else import_module(f"{package}.{name}")

    stand_in(package, __path__=folders, __getattr__=part)
    stand_in(f"{package}.boundingbox.utils", tensor_from_annotation=None)


def stand_in(name: str, **attributes: Any) -> None:
    """Let an import of `name` succeed without loading it."""
    module = ModuleType(name)
    vars(module).update(attributes)
    sys.modules.setdefault(name, module)
