"""Whether a chip can run a network at all: its neurons, its events and its numbers, wherever it is mapped."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from toolchain.activity import Activity
from toolchain.hardware import Chip
from toolchain.hardware.features import BORROWED
from toolchain.mapping.formats import exponent_below_range, number_faults
from toolchain.network import INPUT, STATE_BITS, Layer, Network
from toolchain.network.layers import layers_by_phrase, layers_text

CANNOT_RUN = "These figures are for a chip that cannot run this network."
LACKS = "The chip has no"


@dataclass(frozen=True)
class Fit:
    fits: bool
    reasons: tuple[str, ...]  # sentences that say why not
    custom_microcode: tuple[str, ...]  # the neurons that would have to be programmed
    notes: tuple[str, ...]  # sentences on what the answer assumes

    def refused(self, reason: str) -> "Fit":
        """With one more reason, given as an error's message."""
        return replace(self, fits=False, reasons=(f"{reason[0].upper()}{reason[1:]}.", *self.reasons))


def fit_of(network: Network, chip: Chip, activity: Activity | None = None) -> Fit:
    """All but the cores, which the mapper checks. Only an activity tells how large the events are."""
    layers, features = range(len(network.layers)), chip.features
    custom = _by_layer(layers, lambda index: _beyond_stock(network.layers[index], chip))
    if network.pace > 1:
        custom.append("neurons that wait while an event goes round a loop of several layers")
    lacking = [] if features.microcode else [f"microcode for {neuron}" for neuron in custom]
    lacking += _by_layer([INPUT, *layers], lambda source: _lacking_events(network, chip, activity, source))
    reasons = [f"{LACKS} {feature}." for feature in lacking]
    reasons += _too_wide(network, chip, activity)
    notes = tuple(_notes(network, chip, activity))
    return Fit(not reasons, tuple(reasons), tuple(custom) if features.microcode else (), notes)


def _beyond_stock(layer: Layer, chip: Chip) -> Iterator[str]:
    neuron, least = layer.neuron, chip.formats.least_exponent
    if exponent_below_range(layer, chip.formats) and not neuron.rounds_each_projection:
        yield f"neurons that scale their input down, for a weight exponent below {least}"
    if neuron.model not in chip.features.neurons.value:
        yield f"the {neuron.family}"
    elif neuron.additions:
        yield f"the {neuron.family} with {' and '.join(neuron.additions)}"


def _lacking_events(network: Network, chip: Chip, activity: Activity | None, source: int) -> Iterator[str]:
    least, _ = _event_range(activity, source)
    is_graded, is_signed = _sends_graded(network, activity, source), least < 0
    if source != INPUT:
        neuron = network.layers[source].neuron
        is_signed = is_signed or neuron.sends == "signed" or (is_graded and neuron.codes_changes)
    if is_graded and not chip.features.graded_events:
        yield "graded events"
    elif is_signed and not chip.features.signed_events:
        yield "signed events"


def _sends_graded(network: Network, activity: Activity | None, source: int) -> bool:
    """The host sets the values of an input layer's neurons directly, which takes no event."""
    if source != INPUT:
        return network.layers[source].neuron.is_graded
    if activity is not None:
        return activity.graded_input
    encoding = network.interface.encoding
    return bool(network.layers[0].projections) and encoding.scales_spikes


def _event_range(activity: Activity | None, source: int) -> list[int]:
    if activity is None or activity.event_ranges is None:
        return [0, 0]
    return activity.event_ranges[source].tolist()


def _too_wide(network: Network, chip: Chip, activity: Activity | None) -> Iterator[str]:
    """A sentence for each kind of number, with the first layer in which it is too wide."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for source in _graded_senders(network, chip, activity):
        least, most = _event_range(activity, source)
        if max(~least, most) > chip.formats.largest_event:
            found["event"][source] = (
                f"an event of {max(least, most, key=abs):,} is beyond "
                f"the {int(chip.formats.event)} bits of a message on {chip.name}"
            )
    for index, layer in enumerate(network.layers):
        for kind, fault in number_faults(layer, chip):
            found[kind].setdefault(index, fault)
    for faults in found.values():
        first, *others = faults
        likewise = f", and likewise in {layers_text(others)}" if others else ""
        yield f"In {layers_text([first])}, {faults[first]}{likewise}."
    if (bits := int(chip.formats.state)) < STATE_BITS:
        yield f"The network computes with states of {STATE_BITS} bits, and {chip.name} has {bits}."


def _graded_senders(network: Network, chip: Chip, activity: Activity | None) -> list[int]:
    """Those whose values travel in the chip's messages. An output that only the host reads does not."""
    sources = {projection.source for layer in network.layers for projection in layer.projections}
    return [
        source
        for source in sorted(sources)
        if chip.features.graded_events and _sends_graded(network, activity, source)
    ]


def _notes(network: Network, chip: Chip, activity: Activity | None) -> Iterator[str]:
    if (source := chip.features.neurons.source).startswith(BORROWED):
        yield f"The chip's features are {source}."
    if _graded_senders(network, chip, activity) and (activity is None or activity.event_ranges is None):
        yield "The size of its graded events is not checked, since only a fresh run records it."


def _by_layer(sources: range | list[int], phrases: Callable[[int], Iterator[str]]) -> list[str]:
    """Each phrase once, followed by the layers that it applies to."""
    applying = ((source, phrase) for source in sources for phrase in phrases(source))
    return [f"{phrase} ({layers})" for phrase, layers in layers_by_phrase(applying).items()]
