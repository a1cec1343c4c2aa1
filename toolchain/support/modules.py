"""Copying a torch module, and finding the tensors in what it takes or gives."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import nn


def copied(model: nn.Module) -> nn.Module:
    """A copy on the CPU, in eval mode."""
    # Weight norm and persistent state leave tensors with a history, which cannot be copied as they are.
    held = (value for module in model.modules() for value in [*vars(module).values(), *module.buffers(False)])
    detached = {id(value): value.detach().clone() for value in held if getattr(value, "grad_fn", None)}
    return deepcopy(model, detached).cpu().eval()


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    """Those in nested lists, tuples and dicts, in order."""
    if torch.is_tensor(value):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(each)
