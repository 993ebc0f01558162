"""Prints figures, and whether they meet their targets."""

import statistics
from collections.abc import Sequence


def figure(name: str, runs: Sequence[float], unit: str) -> float:
    """Prints the median and the spread, and returns the median."""
    digits = 0 if min(runs) >= 100 else 1
    median, low, high = (f"{each(runs):,.{digits}f}" for each in (statistics.median, min, max))
    print(f"  {name:48} {median:>9} {unit} ({low} to {high})", flush=True)
    return statistics.median(runs)


def ratio(name: str, value: float) -> None:
    print(f"{name:50} {value:9.2f}", flush=True)


def verdict(name: str, value: float, *, least: float = 0, most: float = float("inf")) -> None:
    target = f"at least {least:g}" if least else f"at most {most:g}"
    outcome = "met" if least <= value <= most else "MISSED"
    print(f"{name:50} {value:9.2f} target {target}: {outcome}", flush=True)


def percentile(values: list[float], share: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[share - 1]
