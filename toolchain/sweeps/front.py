"""The front of score against energy."""

from collections import defaultdict
from typing import Any

Row = dict[str, Any]

_BETTER = {"accuracy": 1, "mse": -1}  # the direction in which each score improves


def by_data(rows: list[Row]) -> dict[str, list[Row]]:
    """Scores are comparable only on the same data."""
    groups = defaultdict(list)
    for row in rows:
        groups[row["data"]].append(row)
    return groups


def score_of(rows: list[Row]) -> str | None:
    return next((name for name in _BETTER if all(name in row for row in rows)), None)


def mark_front(rows: list[Row]) -> None:
    """Set `on_front`: it fits, and no row of the same data and profile that fits beats it."""
    for alike in by_data(rows).values():
        score = score_of(alike)
        for row in alike:
            rivals = (other for other in alike if other["profile"] == row["profile"] and other["fits"])
            row["on_front"] = score and row["fits"] and not any(_beats(other, row, score) for other in rivals)


def _beats(one: Row, other: Row, score: str) -> bool:
    gains = _BETTER[score] * (one[score] - other[score]), other["total_j"] - one["total_j"]
    return min(gains) >= 0 and max(gains) > 0
