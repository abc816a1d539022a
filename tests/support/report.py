"""How the demo and the benchmarks print their figures."""

from collections.abc import Sequence


def rate(bits_per_second: float) -> str:
    for unit, scale in (("Gbit/s", 1e9), ("Mbit/s", 1e6)):
        if bits_per_second >= scale:
            return f"{bits_per_second / scale:.4g} {unit}"
    return f"{bits_per_second / 1e3:.4g} kbit/s"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip(), flush=True)


def compare(ours: float, reference: float, percent: float) -> str:
    off = 100 * (ours / reference - 1)
    return f"{reference:.0f} ({off:+.2f} %{'' if abs(off) <= percent else ', MISSED'})"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
