"""The one training loop: seeded, validated every epoch, and resumed after a kill to the same result."""

import copy
import io
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from toolchain.data.samples import Samples
from toolchain.data.task import labels_of
from toolchain.support.errors import CheckFailed, InputError
from toolchain.support.files import write_whole
from toolchain.training.inputs import read
from toolchain.training.recipe import Training

CHECKPOINT_VERSION = 1

Objective = Callable[[nn.Module, Tensor, Tensor], Tensor]
"""A batch's mean loss, from the model, the samples and their labels. Validation is in eval mode."""


@dataclass(frozen=True)
class Status:
    """Where training stands, after a batch or, with a validation loss, after an epoch."""

    stage: str
    epoch: int  # from 1
    epochs: int
    done: float  # the share of this epoch
    loss: float
    validation_loss: float | None = None


Watch = Callable[[Status], None]


def task_loss(outputs: Tensor, labels: Tensor) -> Tensor:
    """Mean squared error against regression targets, or cross entropy against class numbers."""
    if labels.is_floating_point():
        return nn.functional.mse_loss(outputs.float(), labels.reshape(outputs.shape))
    logits = outputs.float().flatten(1)
    if logits.shape[1] == 1:  # a lone output speaks for class 1
        logits = nn.functional.pad(logits, (1, 0))
    return nn.functional.cross_entropy(logits, labels)


def device_of(settings: Training) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("training.device: torch finds no CUDA device")
    return torch.device("cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu")


def fit(
    model: nn.Module,
    training: Samples,
    validation: Samples,
    settings: Training,
    *,
    objective: Objective = lambda model, samples, labels: task_loss(model(samples), labels),
    seed: int = 0,
    checkpoint: Path | None = None,
    identity: str = "",
    stage: str = "training",
    watch: Watch = lambda status: None,
) -> list[float]:
    """Train, leave the model on the CPU with its best epoch's weights, and return the validation losses.

    A checkpoint is taken up only by the same job: the same settings, seed, samples, first weights and
    `identity`, a text that stands for whatever else the objective depends on.
    """
    device = device_of(settings)
    job = _fingerprint(model, training, validation, f"{settings.model_dump_json()} {seed} {identity}")
    model.to(device)
    # Equal batches, so that batch norm never meets a last one of a single sample.
    batches = max(len(training) // settings.batch_size, 1)
    optimiser = _optimiser(model, settings)
    losses: list[float] = []
    best: dict[str, Tensor] = {}
    if checkpoint is not None and checkpoint.exists():
        saved = _checkpoint_of(job, checkpoint)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        losses, best = saved["losses"], saved["best"]

    def loss_of(samples: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.precision == "bfloat16"):
            return objective(model, samples.to(device), labels.to(device))

    while not _is_finished(losses, settings):
        epoch, total = len(losses), 0.0
        # Each epoch is seeded afresh, so that a checkpoint needs no generator's state.
        generator = np.random.default_rng([seed, epoch])
        torch.manual_seed(int(generator.integers(2**63)))
        model.train()
        for index, batch in enumerate(_batches(training, generator.permutation(len(training)), batches)):
            rate = settings.learning_rate * _one_cycle((epoch + (index + 0.5) / batches) / settings.epochs)
            total += _descend(optimiser, loss_of(*batch), rate, settings.gradient_clip)
            watch(Status(stage, epoch + 1, settings.epochs, (index + 1) / batches, total / (index + 1)))
        model.eval()
        losses.append(_mean_loss(loss_of, validation, settings.batch_size))
        if not math.isfinite(total + losses[-1]):
            raise CheckFailed(f"{stage} diverged in epoch {epoch + 1}: lower the learning rate")
        if np.argmin(losses) == epoch:
            best = copy.deepcopy(model.state_dict())
        if checkpoint is not None:
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "best": best}
            state["reading"] = {"step_ms": training.step_ms, "bit_depth": training.bit_depth}
            save({"version": CHECKPOINT_VERSION, "job": job, "losses": losses, **state}, checkpoint)
        watch(Status(stage, epoch + 1, settings.epochs, 1.0, total / batches, losses[-1]))
    model.load_state_dict(best)
    model.cpu().eval()
    return losses


def save(state: dict[str, Any], path: Path) -> None:
    content = io.BytesIO()  # torch's own writing would turn a full disk's OSError into a RuntimeError
    torch.save(state, content)
    write_whole(path, content.getbuffer())


def _optimiser(model: nn.Module, settings: Training) -> torch.optim.Optimizer:
    """Only weights decay: biases, norms, thresholds and time constants do not."""
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decays], "weight_decay": decay}
        for decays, decay in ((True, settings.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, fused=True)


def _one_cycle(progress: float, rise: float = 0.2) -> float:
    return (
        progress / rise if progress < rise else (1 + math.cos(math.pi * (progress - rise) / (1 - rise))) / 2
    )


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float, clip: float | None) -> float:
    optimiser.zero_grad()
    loss.backward()
    if clip is not None:
        nn.utils.clip_grad_norm_([p for group in optimiser.param_groups for p in group["params"]], clip)
    for group in optimiser.param_groups:
        group["lr"] = rate
    optimiser.step()
    return loss.item()


def _is_finished(losses: list[float], settings: Training) -> bool:
    waited = len(losses) - 1 - int(np.argmin(losses)) if losses else 0
    return len(losses) >= settings.epochs or waited >= (settings.patience or math.inf)


def _batches(samples: Samples, order: np.ndarray, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    labels = labels_of(samples)
    label_type = torch.int64 if labels.ndim == 1 else torch.float32
    for chosen in np.array_split(order, count):
        yield read(samples, chosen), torch.tensor(labels[chosen], dtype=label_type)


@torch.no_grad()
def _mean_loss(loss_of: Callable[[Tensor, Tensor], Tensor], samples: Samples, batch_size: int) -> float:
    batches = _batches(samples, np.arange(len(samples)), math.ceil(len(samples) / batch_size))
    return sum(loss_of(values, labels).item() * len(labels) for values, labels in batches) / len(samples)


def _fingerprint(model: nn.Module, training: Samples, validation: Samples, text: str) -> int:
    crc = zlib.crc32("\n".join([text, *training.names, *validation.names]).encode(errors="replace"))
    weights = (values.detach().cpu().float().numpy() for values in model.state_dict().values())
    for values in (np.asarray(training.labels, float), training.read(np.arange(1)), *weights):
        crc = zlib.crc32(values.tobytes(), crc)
    return crc


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if the file is something else."""
    with suppress(Exception):  # unpickling damaged bytes can raise anything
        saved = torch.load(path, map_location="cpu", weights_only=True)
        return saved if {"version", "job"} <= saved.keys() else None
    return None


def _checkpoint_of(job: int, path: Path) -> dict[str, Any]:
    if (saved := load_checkpoint(path)) is None:
        raise InputError(f"{path} is not a checkpoint: delete it, or train into another folder")
    if (version := saved["version"]) > CHECKPOINT_VERSION:
        raise InputError(
            f"{path} is of format {version}, and this version reads {CHECKPOINT_VERSION}: upgrade"
        )
    if saved["job"] != job:
        raise InputError(
            f"{path} comes from another recipe, model or data: delete it to start again, or train into "
            "another folder"
        )
    return saved
