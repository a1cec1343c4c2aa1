"""Quantities as people read them."""

import math

SHARES = "accuracy", "sensitivity", "specificity"  # the scores that are shares of the samples
SCORES = *SHARES, "mse"  # those that sum a run up
_PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}


def si(value: float, unit: str = "") -> str:
    """Three significant digits and a prefix: si(0.00102, "J") is "1.02 mJ"."""
    rounded = float(f"{value:.3g}")
    if not rounded:
        return f"0 {unit}".strip()
    power = min(max(math.floor(math.log10(abs(rounded)) / 3), min(_PREFIXES)), max(_PREFIXES))
    digits = f"{rounded / 1000.0**power:#.3g}".rstrip(".")
    return f"{digits} {_PREFIXES[power]}{unit}".strip()


def signed_si(value: float, unit: str) -> str:
    return "+" * (value > 0) + si(value, unit)


def metric_text(name: str, value: float) -> str:
    return f"{value:.2%}" if name in SHARES else f"{value:.4g}"


def amount(count: float) -> str:
    return f"{count:.3g}" if count < 999 else si(count)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
