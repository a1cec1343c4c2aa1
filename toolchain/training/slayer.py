"""The SLAYER route: train SLAYER blocks with the chip's rounding in the loop, and export them."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from toolchain import engine
from toolchain.data import Samples, encode
from toolchain.data.cache import cached
from toolchain.data.classes import match_labels
from toolchain.data.metrics import score_samples
from toolchain.data.task import interface_for, labels_of, outputs_for
from toolchain.network import Encoding, Interface, ReferenceCnn
from toolchain.slayer import export
from toolchain.support.errors import InputError
from toolchain.support.factories import build, load_factory
from toolchain.support.files import NETWORK_FILE
from toolchain.training.folder import resumed
from toolchain.training.inputs import batches, probe
from toolchain.training.loop import Watch, device_of, fit, save, task_loss
from toolchain.training.predictors import CnnPredictor, SnnPredictor
from toolchain.training.recipe import SlayerRecipe, SpikingSettings, Strided, Trained
from toolchain.training.strided import StridedSnn, strided_cnn

STEPS = 8  # unless the recipe or the data's time axis says otherwise
CHECKED_SAMPLES = 8  # on which SLAYER's own forward pass and the engine are compared, event for event


def train(recipe: SlayerRecipe, folder: Path, watch: Watch = lambda status: None) -> Trained:
    parts, snn, cnn = _prepared(resumed(recipe, folder))
    test, mean, std = parts[2], np.zeros(snn.untrained.outputs), np.ones(snn.untrained.outputs)
    interface = replace(snn.untrained.interface, data=recipe.data.built_in)
    training, validation = map(cached, parts[:2])
    if interface.task == "regression":  # it learns standardised targets far sooner
        targets = labels_of(training)
        mean, std = targets.mean(axis=0, dtype=float), targets.std(axis=0, dtype=float)
        std[std == 0] = 1
        training, validation = (replace(p, labels=(p.labels - mean) / std) for p in (training, validation))

    @torch.no_grad()
    def scored(predictor: nn.Module, part: Samples) -> dict[str, float]:
        outputs = torch.cat([predictor(samples) for samples in batches(part)]).numpy()
        return score_samples(interface, outputs * std + mean, part)

    run_stage = partial(fit, training=training, validation=validation, seed=recipe.seed, watch=watch)
    scores = {}
    if cnn is not None:
        run_stage(
            cnn, settings=recipe.cnn or recipe.training, checkpoint=folder / "cnn-checkpoint.pt", stage="CNN"
        )
        save(cnn.cnn.state_dict(), folder / "cnn.pt")
        scores["CNN"], (name, on_validation) = scored(cnn, test), next(iter(scored(cnn, parts[1]).items()))
        metrics = *scores["CNN"].items(), (f"validation_{name}", on_validation)
        reference = ReferenceCnn(cnn.input_density(probe(test)), metrics, f"{len(test):,} test samples")
        interface = replace(interface, cnn=replace(reference, samples_digest=test.digest))
        snn.start_from(cnn, probe(training))

    def objective(_: nn.Module, samples: Tensor, labels: Tensor) -> Tensor:
        loss, penalty = task_loss(snn(samples), labels), recipe.spiking.rate_penalty
        return loss + penalty * snn.spike_rate() if penalty else loss

    run_snn = partial(
        run_stage, snn, objective=objective, identity=f"{recipe.spiking} {recipe.model.options}"
    )
    run_snn(settings=recipe.training, checkpoint=folder / "slayer-checkpoint.pt", stage="SNN")
    if cnn is not None and snn.lower_input_scale(batches(validation)):
        gentle = {"epochs": 1, "learning_rate": recipe.training.learning_rate / 10}
        run_snn(
            settings=recipe.training.model_copy(update=gentle),
            checkpoint=folder / "rescaled-checkpoint.pt",
            stage=f"SNN at input scale {snn.encoding.scale:g}",
        )
    save(snn.model.state_dict(), folder / "slayer.pt")
    scores["SNN in SLAYER"] = scored(snn, test)
    interface = replace(interface, encoding=snn.encoding, readout=snn.readout(mean, std))
    scores["SNN in integers"], notes = _exported(snn, test, interface, folder / NETWORK_FILE)
    return Trained(folder / NETWORK_FILE, scores, len(test), notes)


def _prepared(recipe: SlayerRecipe) -> tuple[list[Samples], SnnPredictor, CnnPredictor | None]:
    """The data and the untrained models. What could not be exported or run is refused now."""
    for settings in filter(None, (recipe.training, recipe.cnn)):
        device_of(settings)
    parts = _binned(recipe)
    steps = recipe.spiking.steps or parts[0].steps or STEPS
    parts = tuple(_over_steps(part, steps) for part in parts)
    shape, outputs, cnn = parts[0].shape, outputs_for(parts[0]), None
    encoding = _encoding(recipe.spiking, parts[0])
    interface = replace(interface_for(parts[0], outputs), steps=steps, encoding=encoding)
    torch.manual_seed(recipe.seed)
    if recipe.model.factory:
        offered = {"shape": shape, "outputs": outputs, "input_scale": recipe.spiking.scale}
        model = build(load_factory(recipe.model.factory), recipe.model.options, **offered)
    else:
        options = Strided(**recipe.model.options)
        cnn = CnnPredictor(strided_cnn(shape, outputs, options.channels, options.hidden), encoding)
        model = StridedSnn(cnn.cnn, recipe.spiking.scale, subtracts=options.neuron == "subtractive")
    snn = SnnPredictor(model, shape, outputs, interface)
    matched = [match_labels(part, snn.untrained) for part in parts]
    for part in matched:
        encode(part, snn.untrained, steps=steps).read(0, 1)
    return matched, snn, cnn


def _binned(recipe: SlayerRecipe) -> tuple[Samples, ...]:
    """The parts. Unless the recipe gives a step's length, it grows until the steps hold every recording."""
    parts, steps = recipe.data.parts(), recipe.spiking.steps
    if recipe.data.step_ms or not steps or not parts[0].step_ms:
        return parts
    longest_ms = parts[0].step_ms * max(part.steps or 1 for part in parts)
    # Where events go to the nearest step, the last half step would round up to one too many.
    for room in steps, steps - 0.5:
        if max(part.steps or 1 for part in parts) > steps:
            parts = recipe.data.parts(step_ms=math.ceil(1000 * longest_ms / room) / 1000)
    return parts


def _over_steps(part: Samples, steps: int) -> Samples:
    if read_steps := part.read_steps:
        return replace(part, steps=steps, read=lambda indices: read_steps(indices, steps))
    if part.steps and 1 < part.steps < steps:
        raise InputError(f"spiking.steps: {steps:,} are asked for, and the data has only {part.steps:,}")
    return part


def _encoding(spiking: SpikingSettings, training: Samples) -> Encoding:
    """Images stay as they are. Other values are brought within 1 of zero, or to [0, 1] for rate coding."""
    if spiking.encoding == "raw":
        if training.are_images:
            raise InputError("spiking.encoding: images need direct or rate, as raw input is whole numbers")
        return Encoding(scale=1)
    low, high = (0.0, 1.0) if training.are_images else map(float, probe(training).aminmax())
    mean, std = (low, high - low) if spiking.encoding == "rate" else (0.0, max(-low, high))
    return Encoding(
        spiking.encoding, spiking.scale, mean=(mean,), std=(std or 1.0,), sample_range=(low, high)
    )


def _exported(
    snn: SnnPredictor, test: Samples, interface: Interface, path: Path
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Write the file. Return its scores on the test data in integer simulation, and what a user must know."""
    inputs = snn.at_every_step(snn.inputs(probe(test, CHECKED_SAMPLES)))
    exported = export(snn.model, path, inputs=inputs, interface=interface, input_scale=snn.encoding.scale)
    network = exported.network
    simulation = engine.simulate(network, encode(test, network, steps=snn.steps))
    notes = [test.note] if test.note else []
    if overflows := simulation.activity.total_overflows:
        notes.append(f"{overflows:,} neuron updates left the chip's 24 bits: lower spiking.input_scale.")
    return score_samples(network.interface, simulation.outputs, test), tuple(notes)
