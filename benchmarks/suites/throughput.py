"""Every contender trains the same network on the same rows, with the batch size, AdamW settings and
epochs of benchmarks/runs/NAME.yaml. Samples per second cover all training epochs, batching
included and validation left out. The first epoch's warm-up counts for stackfit and the torch
peers; compiling, by JAX or by Numba, does not. Accuracy is the best epoch's, on the validation rows. The
share of the GEMM peak counts three times the forward pass's products, padding left out.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks import contenders, process
from benchmarks.arithmetic import flops_per_sample, gemm_peak
from benchmarks.results import Results, compare_turns, take_medians
from benchmarks.settings import Settings
from benchmarks.workloads import DATASETS, Workload, prepare


def run(name: str, settings: Settings, folder: Path) -> Results:
    workload = prepare(name, DATASETS[name](settings, folder), folder)
    return compare(workload, settings.peers, settings.repeats)


def compare(workload: Workload, peers: list[str], repeats: int) -> Results:
    job, peak = workload.job, gemm_peak()
    results = Results(f"epochs: {job.epochs}, batch: {job.batch_size}, GEMM peak: {peak / 1e9:.0f} GFLOP/s")
    runs = defaultdict(list)
    # Contenders take turns, so that a drift in the machine's speed touches them all alike.
    for contender in ["stackfit", *peers] * repeats:
        with results.attempt(contender):
            figures = (
                train_stackfit(workload) if contender == "stackfit" else _train_peer(contender, workload)
            )
            runs[contender].append(figures)

    flops = flops_per_sample(job)
    for contender, repeated in runs.items():
        row = results.rows[contender] = take_medians(repeated)
        row["share_of_gemm_peak"] = row["samples_per_second"] * flops / peak
        if ours := runs.get("stackfit"):
            row |= compare_turns("stackfit_speedup", ours, repeated, "samples_per_second")
    return results


def train_stackfit(workload: Workload) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "run"
        finished = process.run([*workload.command, "--out", out])
        metrics = contenders.read_metrics(out)
    return {
        "samples_per_second": metrics["samples_per_second"],
        "accuracy": metrics["validation"][workload.target]["accuracy"],
        "peak_rss_mib": finished.peak_rss_mib,
    }


def _train_peer(name: str, workload: Workload) -> dict[str, float]:
    finished = process.run(contenders.peer(name, workload.job))
    [figures] = finished.reports()
    return figures | {"peak_rss_mib": finished.peak_rss_mib}
