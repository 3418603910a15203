"""A benchmark's figures, and how they are shown."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.process import Failed
from benchmarks.settings import Unavailable

Figures = Mapping[str, float]

COLUMNS = {
    "samples_per_second": ("samples/s", ",.0f"),
    "seconds": ("seconds", ".2f"),
    "stackfit_speedup": ("stackfit's\nspeed-up", ".2f"),
    "share_of_import": ("share of\nthe import", ".2f"),
    "added_seconds": ("seconds beyond\nstart-up", ".2f"),
    "over_pandas": ("time over\npandas'", ".2f"),
    "over_memory": ("speed over\nmemory's", ".2f"),
    "lowest_ratio": ("in the\nlowest turn", ".2f"),
    "highest_ratio": ("in the\nhighest turn", ".2f"),
    "accuracy": ("accuracy", ".2%"),
    "score": ("score", ",.4f"),
    "low": ("interval\nfrom", ".3f"),
    "high": ("interval\nto", ".3f"),
    "peer_score": ("CatBoost's\nscore", ",.4f"),
    "score_ratio": ("score over\nCatBoost's", ".3f"),
    "peer_seconds": ("CatBoost's\nseconds", ".2f"),
    "mae": ("MAE", ",.3f"),
    "pinball": ("pinball", ".4f"),
    "bias": ("bias of\nthe total", "+.1%"),
    "mase": ("MASE", ".3f"),
    "smape": ("sMAPE", ".3f"),
    "coverage": ("coverage", ".1%"),
    "share_of_idle_speed": ("share of\nidle speed", ".2f"),
    "peak_rss_mib": ("peak RSS\n(MiB)", ",.0f"),
    "own_mib": ("own memory\n(MiB)", ",.0f"),
    "share_of_gemm_peak": ("share of\nGEMM peak", ".1%"),
    "memory_over_file": ("extra memory\nover file size", ".2f"),
    "milliseconds": ("ms", ".2f"),
    "wrong": ("lost or\nwrong", "d"),
    "growth_mib": ("memory growth\n(MiB)", ".1f"),
    "runs": ("runs", "d"),
    "unfinished": ("stopped\nunfinished", "d"),
    "identical": ("resumed\nidentical", "d"),
}
"""Each figure's heading and number format, in the order shown."""


def take_medians(runs: Sequence[Figures]) -> dict[str, float]:
    return {key: median(run[key] for run in runs) for key in runs[0]}


def compare_turns(
    name: str, above: Sequence[Figures], below: Sequence[Figures], key: str
) -> dict[str, float]:
    """Give the ratio of two contenders' medians of `key` as `name`, and the range of that ratio over their turns."""
    ratios = [one[key] / other[key] for one, other in zip(above, below, strict=False)]
    ratio = {name: take_medians(above)[key] / take_medians(below)[key]}
    return ratio | {"lowest_ratio": min(ratios), "highest_ratio": max(ratios)} if len(ratios) > 1 else ratio


@dataclass
class Results:
    """Figures by row and column, and the reason for whatever was skipped or failed."""

    caption: str = ""
    rows: dict[str, dict[str, float]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Record why the enclosed step could not finish, and let the others go on."""
        try:
            yield
        except Unavailable as reason:
            self.skipped[name] = str(reason)
        except Failed as reason:
            self.failed[name] = str(reason)

    def show(self, console: Console) -> None:
        if self.rows:
            console.print(self.caption, self._table())
        for name, reason in self.skipped.items():
            console.print(f"skipped {name}: {reason}", style="yellow")
        for name, reason in self.failed.items():
            console.print(f"failed {name}: {reason}", style="red")

    def _table(self) -> Table:
        shown = {key: look for key, look in COLUMNS.items() if any(key in row for row in self.rows.values())}
        table = Table(
            "", *(Column(heading, justify="right") for heading, _ in shown.values()), box=box.SIMPLE
        )
        for name, row in self.rows.items():
            cells = (format(row[key], spec) if key in row else "" for key, (_, spec) in shown.items())
            table.add_row(name, *cells)
        return table
