"""`bench inspect`: a model's layers, its fit on a chip, and what stock netx makes of it."""

from typing import Any

import toolchain
from bench import options
from bench.terminal import console, facts, print_json, table, warn
from toolchain.options import ModelOptions
from toolchain.support.units import counted


@options.flags(ModelOptions)
def command(model: options.Model, json: options.Json = False, **given: Any) -> None:
    """Show a model's layers, its fit on a chip, and what stock netx would refuse or run differently."""
    (print_json if json else _print)(toolchain.inspect(model, **given))


def _print(found: dict[str, Any]) -> None:
    from bench.summary import cores_text, fit_text
    from toolchain.network.shapes import shape_text

    model, fit = found["model"], found["fit"]
    console.print(
        f"{model['name']}: {model['neurons']:,} neurons, {model['weights']:,} weights\n", style="bold"
    )
    layers = table(
        "layer", "neuron", "reads", "shape", "neurons", "weights", "non-zero", "delay", "cores", left=3
    )
    for layer in found["layers"]:
        numbers = (layer[key] for key in ("neurons", "weights", "nonzero_weights", "max_delay", "cores"))
        reads = ", ".join(layer["sources"]) or "host"
        words = layer["name"], layer["neuron"], reads, shape_text(layer["shape"])
        layers.add_row(*words, *("" if number is None else f"{number:,}" for number in numbers))
    console.print(layers, "")
    steps = f"T = {found['steps']:,}" if found["steps"] else "T is not recorded"
    stock = [f"{'Misread' if f['misread'] else 'Refused'}, {f['text']}." for f in found["stock_netx"]]
    cores = fit["cores"] and cores_text(fit["cores"], fit["chips"], fit["profile"])
    facts(
        ("Input", f"{shape_text(model['input_shape'])}, {found['encoding']} encoding"),
        ("Time", f"{steps}; the pipeline adds {counted(found['depth'], 'step')}"),
        ("Outputs", ", ".join(found["output_names"])),
        ("Data", found["data"]),
        ("Notes", "\n".join(model["notes"])),
        ("Fits?", fit_text(fit, cores)),
        ("Stock netx", "\n".join(stock) or "loads this network and runs it as we do"),
    )
    warn(found["warnings"])
