"""A network's layers as a notebook shows them."""

from typing import TYPE_CHECKING

from toolchain.network.shapes import range_text, shape_text
from toolchain.support.tables import html_table

if TYPE_CHECKING:
    from toolchain.network.layers import Network

MOST_ROWS = 30
COLUMNS = "Layer", "Reads", "Shape", "Neuron", "Threshold", "Bias", "Weights"


def layer_table(network: "Network") -> str:
    """Plain HTML, which takes the notebook's own style."""
    count = len(network.layers)
    shown = range(count) if count <= MOST_ROWS else [*range(MOST_ROWS // 2), *range(count)[-MOST_ROWS // 2 :]]
    rows = [_cells(network, index) for index in shown]
    if left_out := count - len(rows):
        rows.insert(MOST_ROWS // 2, (f"{left_out:,} more",))
    return f"<p>{repr(network)[1:-1]}</p>{html_table(COLUMNS, rows)}"


def _cells(network: "Network", index: int) -> tuple[str, ...]:
    layer, neuron = network.layers[index], network.layers[index].neuron
    return (
        network.names[index],
        ", ".join(dict.fromkeys(network.name_of(p.source) for p in layer.projections)) or "input",
        shape_text(layer.shape),
        neuron.name,
        range_text(neuron.threshold) if neuron.has_threshold else "",
        range_text(neuron.bias),
        f"{layer.weights:,}",
    )
