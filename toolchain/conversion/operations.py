"""What each torch function means for the graph. The methods have the names and the signatures of torch's."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from toolchain.conversion import algebra
from toolchain.conversion.graph import Link, Stage, narrowed
from toolchain.network import INPUT
from toolchain.network.projection import Pair
from toolchain.network.shapes import Grid


class Unsupported(Exception):
    """Says what about an operation stands in the way, as words that follow its name."""


@dataclass(frozen=True, eq=False)
class Traced:
    """What a tensor of one sample is in the graph."""

    value: Stage
    places: Tensor  # of the tensor's shape: where each element lies in the value's flattened grid
    margins: tuple[Pair, Pair] = ((0, 0), (0, 0))  # zero padding before and after, for the next kernel

    @classmethod
    def of(cls, value: Stage) -> "Traced":
        return cls(value, torch.arange(torch.Size(value.grid).numel()))

    def as_image(self) -> Stage:
        """The value, if the tensor holds it as channels followed by its one or two axes."""
        channels, height, width = self.value.grid
        shapes = (1, channels, height, width), (1, channels, width), (1, channels)
        if self.places.shape not in shapes or not self.is_in_order:
            raise Unsupported(
                "on a tensor that was reshaped or transposed away from (channels, height, width)"
            )
        return self.value

    @property
    def is_in_order(self) -> bool:
        return torch.equal(self.places.flatten(), torch.arange(self.places.numel()))

    def on_grid(self, constant: Any) -> Tensor:
        """A constant that broadcasts against the tensor, laid out as the value is."""
        if not torch.is_tensor(constant) and not isinstance(constant, int | float):
            raise Unsupported("of two tensors that both depend on the input")
        constant = torch.as_tensor(constant, dtype=torch.float32)
        spread = torch.broadcast_tensors(constant, self.places)[0].flatten()
        if len(spread) != self.places.numel():
            raise Unsupported("that broadcasts its input to a larger shape")
        return narrowed(spread[self.places.flatten().argsort()].reshape(self.value.grid))


def _pair(size: Any, ndim: int, height: int) -> Pair:
    """An argument of a 1-D or a 2-D operation. A signal is an image of one row."""
    sizes = [size] if isinstance(size, int) else list(size)
    return (height, sizes[0]) if ndim == 3 else (sizes[0], sizes[-1])


class Operations:
    def __init__(self, grid: Grid) -> None:
        self.builder = algebra.Builder()
        self.input = algebra.output_of(INPUT, grid)
        self.mean_in, self.std_in = torch.zeros(grid[0], 1, 1), torch.ones(grid[0], 1, 1)
        self.is_input_fixed = False  # until something reads it, scaling and shifting are its normalisation
        self.module = ""

    def conv2d(
        self,
        input: Traced,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Traced:
        ndim, kernel = weight.ndim, weight.reshape(*weight.shape[:2], -1, weight.shape[-1]).contiguous()
        link = Link(INPUT, kernel, _pair(stride, ndim, 1), (0, 0), _pair(dilation, ndim, 1), groups)
        before = after = _pair(0 if isinstance(padding, str) else padding, ndim, 0)
        if padding == "same":
            rows, columns = (
                (taps - 1) * gap for taps, gap in zip(kernel.shape[2:], link.dilation, strict=True)
            )
            before, after = (rows // 2, columns // 2), (rows - rows // 2, columns - columns // 2)
        return self._weighted(
            input.as_image(), algebra.padded(algebra.padded(link, before, after), *input.margins), bias
        )

    def linear(self, input: Traced, weight: Tensor, bias: Tensor | None = None) -> Traced:
        if weight.shape[1] != input.places.numel():
            raise Unsupported("over one axis of an input that is not flattened")
        return self._weighted(input.value, Link(INPUT, weight[:, input.places.flatten().argsort()]), bias)

    def matmul(self, input: Traced, other: Tensor) -> Traced:
        return self.linear(input, other.T)

    def _weighted(self, value: Stage, link: Link, bias: Tensor | None) -> Traced:
        self.is_input_fixed = True
        value = self.builder.weighted(value, link, self.module)
        return Traced.of(value if bias is None else algebra.shifted(value, bias.reshape(-1, 1, 1)))

    def relu(self, input: Traced, inplace: bool = False) -> Traced:
        self.is_input_fixed = True
        return replace(
            input, value=self.builder.relu(replace(input.value, name=input.value.name or self.module))
        )

    def batch_norm(
        self,
        input: Traced,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Traced:
        if training or running_mean is None or running_var is None:
            raise Unsupported("by the statistics of each batch")
        # In the order in which ONNX exporters fold it, so that both ways round alike.
        channels = -1, *[1] * (input.places.ndim - 2)
        factors = (torch.ones_like(running_var) if weight is None else weight) / (running_var + eps).sqrt()
        scaled = self.mul(self.sub(input, running_mean.reshape(channels)), factors.reshape(channels))
        return scaled if bias is None else self.add(scaled, bias.reshape(channels))

    def add(self, input: Any, other: Any, alpha: float = 1) -> Traced:
        other = self.mul(other, alpha) if isinstance(other, Traced) and alpha != 1 else other
        if not isinstance(other, Traced):
            return self._shifted(input, input.on_grid(other) * alpha)
        if not isinstance(input, Traced):
            return self.add(other, input)
        if input.value.grid != other.value.grid or not torch.equal(input.places, other.places):
            raise Unsupported("of two tensors of different shape or layout")
        self.is_input_fixed = True
        return replace(input, value=algebra.added(input.value, other.value))

    def sub(self, input: Any, other: Any, alpha: float = 1) -> Traced:
        return self.add(input, other, -alpha)

    def _shifted(self, input: Traced, offsets: Tensor) -> Traced:
        if self.is_input_fixed or offsets.shape[1:] != (1, 1):
            self.is_input_fixed = True
            return replace(input, value=algebra.shifted(input.value, offsets))
        self.mean_in = self.mean_in - offsets * self.std_in
        return input

    def mul(self, input: Any, other: Any) -> Traced:
        input, other = (input, other) if isinstance(input, Traced) else (other, input)
        factors = input.on_grid(other)
        if factors.shape[1:] != (1, 1):
            raise Unsupported("by a factor that differs from place to place within a channel")
        if self.is_input_fixed or not factors.all():
            self.is_input_fixed = True
            return replace(input, value=input.value.scaled(factors))
        self.std_in = self.std_in / factors
        return input

    def div(self, input: Any, other: Any, rounding_mode: str | None = None) -> Traced:
        if isinstance(other, Traced) or rounding_mode:
            raise Unsupported("with rounding, or by a tensor that depends on the input")
        return self.mul(input, 1 / other)

    def pad(
        self, input: Traced, pad: list[int], mode: str = "constant", value: float | None = None
    ) -> Traced:
        left, right, top, bottom, *others = *pad, 0, 0
        if any(pad) and (mode != "constant" or value):
            raise Unsupported(f"in mode {mode!r}, or with other values than zero")
        if min(pad) < 0 or any(others) or (input.places.ndim == 3 and top + bottom):
            raise Unsupported("that crops, or adds channels")
        return replace(input, margins=((top, left), (bottom, right)))

    def avg_pool2d(
        self,
        input: Traced,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Traced:
        value, ndim = input.as_image(), input.places.ndim
        geometry = _pair(kernel_size, ndim, 1), _pair(stride or kernel_size, ndim, 1), _pair(padding, ndim, 0)
        ones = torch.ones(1, *value.grid[1:])
        asked = functional.avg_pool2d(ones, *geometry, ceil_mode, count_include_pad, divisor_override)
        if not torch.equal(asked, functional.avg_pool2d(ones, *geometry)):
            raise Unsupported("with ceil_mode, count_include_pad=False or a divisor of its own")
        self.is_input_fixed |= geometry[1:] != (geometry[0], (0, 0))
        return Traced.of(self.builder.pooled(value, *geometry, self.module))

    def adaptive_avg_pool2d(self, input: Traced, output_size: Any) -> Traced:
        sizes, wanted = input.as_image().grid[1:], _pair(output_size, input.places.ndim, 1)
        window = [size / (count or size) for size, count in zip(sizes, wanted, strict=True)]
        if any(size % 1 for size in window):
            raise Unsupported(f"from {sizes} to {wanted}, whose windows are uneven")
        return self._pooled(input.value, (int(window[0]), int(window[1])))

    def mean(self, input: Traced, dim: Any = None, keepdim: bool = False, axis: Any = None) -> Traced:
        dim, (_, height, width) = axis if dim is None else dim, input.value.grid
        if dim is not None:
            first = input.places.amin(dim, keepdim=True)
            pools = (input.places - first).flatten().unique()
            for window in (height, width), (1, width), (height, 1):
                if torch.equal(
                    pools,
                    torch.arange(height * width).view(height, width)[: window[0], : window[1]].flatten(),
                ):
                    return replace(
                        self._pooled(input.value, window), places=first.flatten().argsort().argsort()
                    )
        raise Unsupported("over other axes than height and width")

    def _pooled(self, value: Stage, window: Pair) -> Traced:
        return Traced.of(self.builder.pooled(value, window, window, (0, 0), self.module))

    def permute(self, input: Traced, *order: Any, **named: Any) -> Traced:
        return replace(input, places=input.places.permute(*order, **named))

    def transpose(self, input: Traced, *axes: int, **named: int) -> Traced:
        return replace(input, places=input.places.transpose(*axes, **named))

    def dropout(self, input: Traced, p: float = 0.5, training: bool = True, inplace: bool = False) -> Traced:
        if training and p:
            raise Unsupported("that stays on in eval mode (pass training=self.training)")
        return input
