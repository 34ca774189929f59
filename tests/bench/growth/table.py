"""The Markdown table of one group."""

from collections.abc import Collection, Iterator

from growth.bench import KINDS
from growth.cost import LOCAL, SERVER, Cost, Record

LEEWAY = 1.5  # over linear growth, for noise and logarithms
FLAT = 2  # the most that work on one skill may grow with the registry
LEAST_JUDGED_MS = 20
LEGEND = f"""A cell gives time and peak memory on the large input, each with its growth from the small one. Beside a \
command, the time of "{SERVER}" is processor time. **⚠** marks processor time or memory that grows over {LEEWAY} times \
as fast as the input, or over {FLAT}-fold for installing or publishing one skill.
"""


def figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.1f}" if number >= 0.995 else f"{number:.2f}"


def cell(small: Cost, large: Cost, limit: float, by_cpu: bool) -> str:
    before, after = (small.cpu_ms, large.cpu_ms) if by_cpu else (small.wall_ms, large.wall_ms)
    time, memory = f"{figure(after)} ms", f"{large.peak_mb:.0f} MB"
    text = f"{time} ({figure(after / max(before, 0.01))}x), {memory} ({figure(large.peak_mb / small.peak_mb)}x)"
    is_steep = large.cpu_ms > max(small.cpu_ms * limit, LEAST_JUDGED_MS) or large.peak_mb > small.peak_mb * limit
    return f"**⚠ {text}**" if is_steep else text


def lines(small: Record, large: Record, factor: float, flat: Collection[str], by_cpu: bool) -> Iterator[str]:
    """Two tables, so that few cells are empty: rows of one figure, and rows with one for each kind of registry."""
    for is_single in False, True:
        rows = {row: costs for row, costs in large.costs.items() if (costs.keys() <= {LOCAL, SERVER}) == is_single}
        if not rows:
            continue
        columns = [it for it in [*KINDS, SERVER] if any(it in costs for costs in rows.values())]
        heads = ["cost"] if is_single else columns
        yield f"| | {' | '.join(heads)} |\n|---|{'--:|' * len(heads)}"
        for row, costs in rows.items():
            cells = {
                it: cell(small.costs[row][it], cost, FLAT if row in flat and it != SERVER else factor * LEEWAY, by_cpu)
                for it, cost in costs.items()
            }
            shown = cells.values() if is_single else [cells.get(it, "") for it in columns]
            yield f"| {row} | {' | '.join(shown)} |"
        yield ""
