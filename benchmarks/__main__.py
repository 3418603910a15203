"""Time and score stackfit against its peers, on the CPU.

Every contender runs in a process of its own, one after another, on its default threads. A benchmark
whose data or peer is absent is skipped with the reason. The exit status is 1 if a contender failed.
Use an idle machine: torch's threads slow down many times over when they must share their cores.

peers:
  lightning  the usual script: stock modules, a shuffled DataLoader, torchmetrics logged each step
  torch      a plain loop over sliced tensors in memory; like lightning, it packs sequences
  keras      Keras 3 on JAX at its defaults, in .venv-keras; sequences are padded to the longest
  keras16    the same with steps_per_execution=16
"""

import argparse
import inspect
import json
import sys
import tempfile
import textwrap
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial
from pathlib import Path

from rich.console import Console

from benchmarks.contenders import PEERS
from benchmarks.results import Results
from benchmarks.settings import Settings
from benchmarks.suites import (
    accuracy,
    classes,
    contention,
    encoders,
    ensembles,
    faults,
    forecast,
    large,
    memory,
    reading,
    retail,
    scale,
    sequences,
    serving,
    startup,
    sweep,
    tasks,
    throughput,
    trust,
)
from benchmarks.workloads import DATASETS

SUITES = {
    "memory": memory,
    "startup": startup,
    "sweep": sweep,
    "accuracy": accuracy,
    "ensembles": ensembles,
    "trust": trust,
    "tasks": tasks,
    "encoders": encoders,
    "sequences": sequences,
    "forecast": forecast,
    "retail": retail,
    "contention": contention,
    "serving": serving,
    "reading": reading,
    "scale": scale,
    "large": large,
    "classes": classes,
    "faults": faults,
}
BENCHMARKS: dict[str, Callable[[Settings, Path], Results]] = {
    **{name: partial(throughput.run, name) for name in DATASETS},
    **{name: suite.run for name, suite in SUITES.items()},
}


def names_from(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(filter(None, text.split(","))))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(
                f"unknown {', '.join(unknown)}; choose from {', '.join(choices)}"
            )
        return names

    return parse


def positive_integer(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    methods = {", ".join(DATASETS): throughput, **SUITES}
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n\n".join(
            f"{name}:\n{textwrap.indent(inspect.getdoc(suite), '  ')}" for name, suite in methods.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "--data",
        type=Path,
        default="data",
        metavar="FOLDER",
        help="holds the data that docs/benchmarks.md lists; default: %(default)s",
    )
    add(
        "--fashion-mnist",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        metavar="FOLDER",
        help="holds the four gzipped IDX files; default: %(default)s",
    )
    add(
        "--only",
        type=names_from(BENCHMARKS),
        default=list(BENCHMARKS),
        metavar="NAME,...",
        help="the benchmarks to run, of those below; default: all",
    )
    add(
        "--peers",
        type=names_from(PEERS),
        default=PEERS,
        metavar="NAME,...",
        help="the peers on the training workloads; '' runs stackfit alone; default: all",
    )
    add("--repeats", type=positive_integer, default=1, metavar="N", help="report the median of N runs")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, after each benchmark")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        arguments.data.resolve(), arguments.fashion_mnist.resolve(), arguments.peers, arguments.repeats
    )
    console = Console(markup=False, highlight=False)
    everything = {}
    for name in arguments.only:
        console.rule(name)
        results = Results()
        with results.attempt(name), tempfile.TemporaryDirectory() as folder:
            results = BENCHMARKS[name](settings, Path(folder))
        results.show(console)
        everything[name] = asdict(results)
        if arguments.json:
            arguments.json.write_text(json.dumps(everything, indent=2) + "\n")
    return int(any(results["failed"] for results in everything.values()))


if __name__ == "__main__":
    sys.exit(main())
