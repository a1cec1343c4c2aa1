"""What can be said of a model without running it."""

from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from toolchain import netx
from toolchain.hardware import Chip, load_chip
from toolchain.mapping import DoesNotFit, cut_into_cores, fit_of, format_faults
from toolchain.network import INPUT, Network
from toolchain.options import ModelOptions, accepts
from toolchain.pipeline.models import open_model
from toolchain.pipeline.result import FORMAT_VERSION


@accepts(ModelOptions)
def inspect(model: str | Path | Network, **options: Any) -> dict[str, Any]:
    """The layers, the fit on a chip, and what stock netx would refuse or run differently."""
    given = ModelOptions(**options)
    chip, opened = load_chip(given.profile), open_model(model, given)
    network, interface = opened.network, opened.network.interface
    fit, cores = _fit(network, chip)
    findings = opened.netx_file.findings if opened.netx_file else netx.findings_for(network)
    return {
        "format_version": FORMAT_VERSION,
        "model": to_jsonable_python(opened.facts),
        "steps": interface.steps,
        "depth": network.depth,
        "encoding": interface.encoding.kind,
        "output_names": list(interface.output_names),
        "data": interface.data,
        "layers": [_layer(network, index) | {"cores": count} for index, count in enumerate(cores)],
        "fit": fit,
        "stock_netx": [{"text": str(finding), "misread": finding.misread} for finding in findings],
        "warnings": list(opened.warnings),
    }


def _fit(network: Network, chip: Chip) -> tuple[dict[str, Any], list[int | None]]:
    fit, mapping, refusal = fit_of(network, chip), None, None
    try:
        mapping = cut_into_cores(network, chip)
    except DoesNotFit as error:
        fit = fit.refused(refusal := str(error))
    found = to_jsonable_python(fit) | {
        "profile": chip.name,
        "cores": mapping and mapping.cores,
        "chips": mapping and mapping.chips,
        "reason": refusal or " ".join(fit.reasons) or None,
        "format_faults": format_faults(network, chip),
    }
    return found, [*map(len, mapping.layer_cores)] if mapping else [None] * len(network.layers)


def _layer(network: Network, index: int) -> dict[str, Any]:
    layer = network.layers[index]
    return {
        "name": network.names[index],
        "shape": list(layer.shape),
        "neuron": layer.neuron.name,
        "sources": ["host" if p.source == INPUT else network.names[p.source] for p in layer.projections],
        "neurons": layer.size,
        "weights": layer.weights,
        "nonzero_weights": layer.nonzero_weights,
        "max_delay": int(layer.delay.max()),
    }
