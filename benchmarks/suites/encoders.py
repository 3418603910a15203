"""banking77 with all-MiniLM-L6-v2, from launch to the test score. Frozen, against sentence-transformers' `encode` with
scikit-learn's logistic regression; and fine-tuned, against transformers' `Trainer` at its defaults. stackfit runs at
the precision that it chooses, and in float32.
"""

from pathlib import Path

from benchmarks import process
from benchmarks.contenders import overrides, read_metrics, script, stackfit
from benchmarks.results import Results
from benchmarks.settings import Settings, require

MODEL, TEXT, TARGET = "sentence-transformers/all-MiniLM-L6-v2", "text", "category"
WAYS = {
    "frozen": ("sentence_embeddings", ()),
    "fine-tuned": ("transformers_trainer", ("network.layers.pretrained.frozen=false",)),
}


def run(settings: Settings, folder: Path) -> Results:
    results = Results("whole commands")
    for way in WAYS:
        with results.attempt(way):
            results.rows |= compare(way, settings, folder)
    return results


def compare(way: str, settings: Settings, folder: Path) -> dict[str, dict[str, float]]:
    remedy, (peer, changes) = "docs/benchmarks.md says where it comes from", WAYS[way]
    train, test = (
        require(settings.data / "banking77" / f"{split}.csv", remedy) for split in ("train", "test")
    )
    theirs = process.run(script(peer, MODEL, train, test, TEXT, TARGET))
    rows = {f"{way}: {peer}": {"seconds": theirs.seconds} | theirs.reports()[-1]}
    given = overrides({"data.train": train, "data.test": test, "data.target": TARGET})
    for precision in ("auto", "32"):
        out = folder / f"{way}-{precision}"
        chosen = ("network=pretrained", *changes, f"train.precision={precision}")
        ours = process.run(stackfit("train", *given, *chosen, "--out", out))
        rows[f"{way}: stackfit, {precision}"] = {
            "seconds": ours.seconds,
            "accuracy": read_metrics(out)["test"][TARGET]["accuracy"],
            "stackfit_speedup": theirs.seconds / ours.seconds,
        }
    return rows
