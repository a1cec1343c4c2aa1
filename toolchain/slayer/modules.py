"""SLAYER's modules: what kind each is, and a copy that is ready for inference."""

from importlib import import_module
from typing import Any

import torch
from torch import nn

from toolchain.lava_bridge.compat import import_slayer
from toolchain.support.modules import copied

IMAGE_KINDS = "Conv", "ConvT", "Pool", "Unpool"


def kind_of(module: nn.Module) -> str | None:
    """`Dense`, `Conv`, `Output` and so on for a SLAYER block or a subclass of one."""
    names = [cls.__name__ for cls in type(module).__mro__ if cls.__module__.endswith("slayer.block.base")]
    if names:
        return names[0].removeprefix("Abstract")
    is_output = any(cls.__name__ == "AbstractSDRelu" for cls in type(module).__mro__)
    return "Output" if is_output else None


def computes(module: Any) -> bool:
    """Whether it is a block that does more than hand its input on."""
    kind = kind_of(module)
    return kind not in (None, "Flatten") and not (kind == "Input" and module.neuron is None)


def is_bootstrap(module: nn.Module) -> bool:
    return any(cls.__module__.endswith("bootstrap.block.base") for cls in type(module).__mro__)


def spiking_mode() -> Any:
    """Bootstrap's SNN mode, for a forward that takes one mode or the scheduler's series of them."""
    routine = import_module("lava.lib.dl.bootstrap.routine")
    either = type("Spiking", (routine.LayerMode,), {"__eq__": lambda self, mode: mode is self.base_mode})
    return either(0, routine.Mode.SNN)


def output_block(synapse: nn.Module) -> nn.Module:
    """The block that a bare synapse and a `Sigma` amount to."""
    block = import_slayer().block.sigma_delta.Output({"threshold": 0, "activation": torch.relu}, 1, 1)
    block.synapse = synapse
    return block


def at_rest(model: nn.Module) -> Any:
    """A copy on the CPU, for spiking inference from rest, without the step of delay that imitates Lava."""
    if isinstance(model, nn.ModuleList) or kind_of(model):
        model = nn.Sequential(*(model if isinstance(model, nn.ModuleList) else [model]))
    copy = copied(model)
    module: Any
    for module in copy.modules():
        for name, _ in list(module.named_buffers(recurse=False)):
            if name.endswith("_state"):
                setattr(module, name, torch.zeros(1) + (module.threshold if name == "threshold_state" else 0))
        if kind := kind_of(module):
            module.delay_shift = False
            if kind in IMAGE_KINDS:
                _align_channels(module.neuron)
        if is_bootstrap(module):
            module.register_forward_pre_hook(_in_spiking_mode, with_kwargs=True)
            module.dynamics = False  # its Affine gives the weighted sum, whatever it was told
    return copy


def _in_spiking_mode(block: nn.Module, arguments: tuple, named: dict) -> tuple[tuple, dict]:
    return arguments[:1], {"mode": spiking_mode().base_mode}


def _align_channels(neuron: nn.Module) -> None:
    """SLAYER's CUDA kernels give a decay or bias to each channel, where its CPU code would take columns."""
    for values in neuron.parameters(recurse=False):
        if values.ndim == 1 and len(values) > 1:
            values.data = values.data.reshape(-1, 1, 1)
