"""What a command or a request costs, and the record of that."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
LOCAL, SERVER = "no registry", "its server"
MOST_REPEATS, REPEAT_FOR_MS = 9, 50


@dataclass(frozen=True)
class Cost:
    wall_ms: float
    cpu_ms: float
    peak_mb: float


@dataclass
class Record:
    costs: dict[str, dict[str, Cost]] = field(default_factory=dict)  # by row, then column
    timed: set[str] = field(default_factory=set)  # commands and routes, as `coverage` spells them

    def add(self, row: str, column: str, cost: Cost) -> None:
        check(column not in self.costs.setdefault(row, {}), f"one row named `{row}`")
        self.costs[row][column] = cost


def check(holds: object, claim: str) -> None:
    if not holds:
        sys.exit(f"expected {claim}")


def children_cpu_ms() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1000


@dataclass(frozen=True)
class Meter:
    """Watches a process that keeps running. Its children do not count."""

    pid: int

    def cpu_ms(self) -> float:
        # The id that `clock_getcpuclockid` gives on Linux; /proc counts only in steps of 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2) * 1000

    def during(self, work: Callable[[], T]) -> tuple[T, Cost]:
        folder = Path(f"/proc/{self.pid}")
        (folder / "clear_refs").write_text("5")  # forgets the earlier peak
        cpu_start, start = self.cpu_ms(), time.perf_counter()
        result = work()
        wall_ms, cpu_ms = (time.perf_counter() - start) * 1000, self.cpu_ms() - cpu_start
        peak_kb = (folder / "status").read_text().partition("VmHWM:")[2].split()[0]
        return result, Cost(wall_ms, cpu_ms, int(peak_kb) * 1024 / 1e6)

    def typical(self, work: Callable[[], T], verify: Callable[[T], None], once: bool) -> tuple[T, Cost]:
        """Quick work is repeated unless `once`, and the median counts."""
        costs: list[Cost] = []
        while True:
            result, cost = self.during(work)
            verify(result)
            costs.append(cost)
            if once or len(costs) == MOST_REPEATS or sum(it.wall_ms for it in costs) > REPEAT_FOR_MS:
                return result, sorted(costs, key=lambda it: it.wall_ms)[len(costs) // 2]
