"""A fault in words: where it is, how far the input is from the threshold, and what to try."""

from toolchain.activity import Activity
from toolchain.network import INPUT, Layer, Network
from toolchain.network.layers import layers_text
from toolchain.pipeline.result import FaultKind, Margin
from toolchain.support.units import counted


def fault_text(
    kind: FaultKind, sources: list[int], margin: Margin | None, network: Network, activity: Activity
) -> str:
    first, *later = sources
    sentences = [_finding(kind, first, network.name_of(first), activity)]
    if margin:
        why = {"silent": _why_silent, "saturated": _why_saturated, "overflowing": _why_overflowing}[kind]
        seen = counted(margin.samples, "sample")
        sentences.append(f"In {seen}, its {why(network.layers[first], margin)}")
    if later:
        sentences.append(f"Later, {layers_text(later)} {'are' if later[1:] else 'is'} {kind} too.")
    return " ".join(sentences)


def _finding(kind: FaultKind, source: int, name: str, activity: Activity) -> str:
    if source == INPUT:
        return "No event reaches the network, as its input is silent: check the data and its encoding."
    if kind == "overflowing":
        return (
            f"Overflow: {activity.total_overflows:,} values wrap or clip on the chip, which therefore "
            f"does not compute what floating point does. {name} is the first layer that is overflowing."
        )
    meaning = "it sends no event" if kind == "silent" else "the neurons that fire do so as often as they can"
    return f"{name} is the first layer that is {kind}: {meaning}."


def _why_silent(layer: Layer, margin: Margin) -> str:
    if margin.least_input == margin.most_input == 0:
        remedy = f"Nothing reaches it: check {'its weights' if layer.projections else 'the data'}."
    elif max(margin.most_input, margin.tested) <= 0:
        remedy = "That is never above zero: check its bias, and the signs of its weights."
    elif margin.tested <= (margin.threshold or 0):
        remedy = "Lower the threshold, or raise its weights."
    elif layer.delay.any():
        remedy = "Its delay keeps its events beyond the last step: run more steps."
    else:
        remedy = "Its other conditions for sending an event are never met."
    reach = f"{layer.neuron.tests} reaches at most {_against_threshold(margin.tested, margin)}"
    least, most = _number(margin.least_input), _number(margin.most_input)
    given = f"always {most}" if least == most else f"{least} to {most}"
    return f"{reach}. Its input in a step, with the bias, is {given}. {remedy}"


def _why_saturated(layer: Layer, margin: Margin) -> str:
    return (
        f"input in the step of a typical spike is {_against_threshold(margin.input, margin)}. "
        "Raise the threshold, or lower its weights or bias."
    )


def _why_overflowing(layer: Layer, margin: Margin) -> str:
    return (
        f"{layer.neuron.tests} reaches {_number(margin.tested)}. Its input there, after any wrapping, is "
        f"{_against_threshold(margin.input, margin)}. Scale down its weights, bias and threshold together."
    )


def _against_threshold(value: float, margin: Margin) -> str:
    if (threshold := margin.threshold) is None:
        return _number(value)
    if value <= 0 or not threshold:
        distance = f"{_number(abs(threshold - value))} {'above' if value > threshold else 'below'}"
    elif value < 2 * threshold:
        distance = f"{_number(100 * value / threshold)}% of"
    else:
        distance = f"{_number(value / threshold)} times"
    return f"{_number(value)}, which is {distance} its threshold of {_number(threshold)}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
