"""`bench convert`: from a CNN to a NetX file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from bench import options
from bench.terminal import (
    console,
    print_json,
    print_scores,
    progress_bar,
    stock_text,
    table,
    users_code,
    watching,
)
from toolchain.options import ChipOptions, CnnOptions, DataOptions

if TYPE_CHECKING:
    from toolchain.conversion import Evaluation


@options.flags(CnnOptions, DataOptions, ChipOptions, without=("split", "step_ms", "noisy"))
def command(
    model: Annotated[str, Argument(help="FILE.py:FACTORY, which returns an nn.Module, or an .onnx file.")],
    data: Annotated[Path, Option(help="Samples to calibrate on and, with labels, to score on.")],
    out: Annotated[Path, Option(help="The NetX file to write.")],
    steps: Annotated[
        int | None,
        Option(
            help="T, the time steps. [default: 1; signed 16; binary 32; rate 256; paper 400; --fine-tune 4]"
        ),
    ] = None,
    samples: Annotated[int, Option(help="How many samples to calibrate on.")] = 256,
    test_data: Annotated[
        Path | None, Option(help="Samples that the CNN never saw, to score on. [default: some of --data]")
    ] = None,
    test_samples: Annotated[int, Option(min=1, help="Score on at most this many.")] = 1000,
    seed: Annotated[int, Option(min=0)] = 0,
    force: options.Force = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Convert a CNN to a spiking network, and compare the two."""
    options.require_torch_for(model)
    from toolchain import netx
    from toolchain.conversion import convert, evaluate
    from toolchain.conversion.options import conversion_keywords
    from toolchain.conversion.sources import load_cnn, open_for, set_aside
    from toolchain.network.interface import MAYBE_SEEN
    from toolchain.support.outputs import check_netx_name, guard

    check_netx_name(out)
    asked = CnnOptions.of(given)
    keywords = conversion_keywords(asked)
    with guard("convert", [out], force), users_code():
        cnn = load_cnn(model, asked.weights)
        whole = open_for(cnn, data, asked.shape, **DataOptions.among(given))
        if test_data:
            fitting, testing = whole, open_for(cnn, test_data, whole.shape, whole.bit_depth)
            testing = testing.take(testing.spread(test_samples))
        else:
            fitting, testing = set_aside(
                whole, test_samples, bool(asked.fine_tune or asked.swap_max_pool), samples, seed
            )
        with watching() as watch:
            conversion = convert(
                cnn,
                fitting,
                seed=seed,
                watch=watch,
                steps=steps,
                samples=samples,
                **ChipOptions.among(given),
                **keywords,
            )
        name = "samples given as --test-data" if test_data else MAYBE_SEEN
        if fitting is testing or (test_data and test_data.resolve() == data.resolve()):
            name = f"{MAYBE_SEEN} and calibration saw"
        with progress_bar("Scoring", len(testing)) as progress:
            scored = evaluate(conversion, testing, name=name, progress=progress)
        netx.write(scored.network, out)
    _show(scored, conversion.target, conversion.notes, out, json)


def _show(scored: "Evaluation", target: str, notes: tuple[str, ...], out: Path, json: bool) -> None:
    from toolchain import netx
    from toolchain.conversion.options import NEEDS

    interface = scored.network.interface
    assert interface.cnn
    beyond, measured_on = netx.beyond_stock(scored.network), interface.cnn.measured_on
    notes = (*notes, *scored.warnings)
    if json:
        keys = (
            "cnn",
            "swapped",
            "snn",
            "agreement",
            "swapped_agreement",
            "commonest_share",
            "output_error",
            "layers",
        )
        basis = {"path": out, "target": target, "steps": interface.steps, "measured_on": measured_on}
        chip = {"needs": NEEDS[target], "beyond_stock": beyond}
        print_json(basis | {key: getattr(scored, key) for key in keys} | chip | {"notes": notes})
        return
    layers = table("Layer", "In the CNN", "Neurons", "Events a neuron", "Error", left=2)
    for row in scored.layers:
        error = "" if row.error is None else f"{row.error:.1%}"
        layers.add_row(row.layer, row.module, f"{row.neurons:,}", f"{row.events_per_neuron:.2f}", error)
    console.print(layers, "")
    if scored.cnn:
        print_scores(scored.scores, measured_on)
    if scored.agreement is not None:
        console.print(
            f"The SNN names the CNN's class for {scored.agreement:.2%} of {measured_on}. "
            f"A constant answer would reach {scored.commonest_share:.2%}."
        )
    elif not scored.cnn:
        console.print(f"The outputs differ from the CNN's by {scored.output_error:.1%} of their spread.")
    if scored.swapped_agreement is not None:
        console.print(f"Swapping the max pooling alone leaves {scored.swapped_agreement:.2%}.")
    console.print(
        *notes, f"On a chip it needs {NEEDS[target]}.", stock_text(beyond), f"Wrote {out}", sep="\n"
    )
