"""Training batches: encoded samples beside the original's answers, each computed when first needed."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from toolchain.data import Samples, encode
from toolchain.data.cache import cached
from toolchain.data.views import binned_for
from toolchain.network import Network
from toolchain.optimizing.weights import steps_of

HELD_BYTES = 2**31

Batch = tuple[Tensor, Tensor]
"""The engine's input, and the targets."""

Change = Callable[[Tensor], Tensor]


class Lessons:
    def __init__(self, samples: Samples, network: Network, targets: Callable[[Samples], np.ndarray]) -> None:
        self.samples, self.network, self.targets = samples, network, targets
        self.changes: Sequence[Change] = ()  # each is made to a random half of a batch
        self._inputs: dict[int, np.ndarray] = {}
        self._targets: dict[int, np.ndarray] = {}
        self._step_ms = network.interface.step_ms  # of the inputs that are held
        self._lock = threading.Lock()  # the engine reads from several threads
        self._held, self._waiting = 0, torch.empty(0, dtype=torch.int64)

    def __len__(self) -> int:
        return len(self.samples)

    def batches(self, size: int, network: Network) -> Iterator[Batch]:
        """Without end, in an order that torch's seed sets."""
        while True:
            if len(self._waiting) < size:
                self._waiting = torch.randperm(len(self))
            chosen, self._waiting = self._waiting[:size], self._waiting[size:]
            inputs, targets = self.take(chosen.tolist(), network)
            for change in self.changes:
                half = torch.rand(len(inputs)) < 0.5
                inputs[half] = change(inputs[half])
            yield inputs, targets

    def take(self, chosen: list[int], network: Network) -> Batch:
        """In the steps of that network."""
        with self._lock:
            if network.interface.step_ms != self._step_ms:
                self._inputs, self._held, self._step_ms = {}, 0, network.interface.step_ms
            if unread := [index for index in chosen if index not in self._inputs]:
                self._read(unread, network)
            inputs = np.stack([self._inputs[index][..., : steps_of(network)] for index in chosen])
            targets = np.stack([self._targets[index] for index in chosen])
            while self._held > HELD_BYTES:
                index, dropped = self._inputs.popitem()
                self._held -= dropped.nbytes + self._targets.pop(index).nbytes
        return torch.from_numpy(inputs), torch.from_numpy(targets)

    def _read(self, chosen: list[int], network: Network) -> None:
        """Over the original's whole window."""
        samples = cached(self.samples.take(np.array(chosen)))
        steps = math.ceil(
            steps_of(self.network) * ((self.network.interface.step_ms or 1) / (self._step_ms or 1))
        )
        encoded = encode(binned_for(network, samples), self.network, steps=steps, is_excerpt=True)
        inputs = encoded.read(0, len(samples))
        narrowest = np.min_scalar_type(min(int(inputs.min()), -1 - int(inputs.max())))
        if not all(index in self._targets for index in chosen):
            self._targets.update(zip(chosen, self.targets(samples).astype(np.float32), strict=True))
        for index, values in zip(chosen, inputs, strict=True):
            self._inputs[index] = values.astype(narrowest)
            self._held += self._inputs[index].nbytes + self._targets[index].nbytes
