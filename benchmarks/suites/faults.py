"""Kill training at 50 random moments, by SIGKILL, SIGTERM or Ctrl-C, resume each, and compare weights,
optimizer state and history with an unbroken run's, bit for bit. The runs cover dropout, augmentation,
length buckets, accumulation, early stopping and every schedule. Each is forked from a process that has
done the imports, so the moments fall on reading, training and saving.
"""

import json
import multiprocessing
import os
import random
import signal
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.results import Results
from benchmarks.settings import Settings

KILLS = 50
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
COMMON = ["train.threads=1", "train.accelerator=cpu", "train.checkpoint_every=0.02", "train.batch_size=32"]
SMALL_CNN = "[{type:conv2d,filters:4},batch_norm,relu,flatten,{type:dropout,rate:0.2},head]"
SMALL_RNN = "[embedding,{type:rnn,op:gru,hidden_size:8,bidirectional:true},dropout,global_pool,head]"


def recipes(folder: Path) -> list[list[str]]:
    draw = random.Random(0)
    sentences = [draw.choices("abcdefgh", k=draw.randint(1, 20)) for _ in range(600)]
    lines = (json.dumps({"words": words, "label": "yes" if "a" in words else "no"}) for words in sentences)
    (folder / "words.jsonl").write_text("\n".join(lines))
    images = ["data=digit_images", f"network.layers={SMALL_CNN}", "data.augment={flip:true,shift:1}"]
    text = [f"data.train={folder / 'words.jsonl'}", "data.target=label", f"network.layers={SMALL_RNN}"]
    return [
        [*images, "train.epochs=10", "schedule=one_cycle", "train.accumulate=3"],
        [
            *images,
            "train.epochs=30",
            "schedule=plateau",
            "schedule.patience=0",
            "train.patience=2",
            "optimizer.lr=0.1",
        ],
        [*images, "train.epochs=8", "schedule=constant", "optimizer=rmsprop"],
        [*text, "train.epochs=12", "schedule=cosine", "data.augment={unknown:0.1}"],
        [
            *text,
            "train.epochs=12",
            "schedule=step",
            "schedule.every=3",
            "optimizer=sgd",
            "train.clip_norm=0.5",
        ],
    ]


def command(arguments: list[str]) -> None:
    from trainer.cli import main as cli

    sys.argv = ["stackfit", *arguments]
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        cli.run()


def outcome(folder: Path) -> object:
    """All that a run stores but its timings and its own place, with tensors as bytes."""
    import torch

    def exact(value: object) -> object:
        if isinstance(value, dict):
            kept = (key for key in value if not key.endswith("seconds") and key != "whereabouts")
            return {key: exact(value[key]) for key in kept}
        if isinstance(value, list):
            return list(map(exact, value))
        return value.numpy().tobytes() if isinstance(value, torch.Tensor) else value

    history = [line.rpartition(",")[0] for line in (folder / "history.csv").read_text().splitlines()]
    return history, [
        exact(torch.load(folder / f"{name}.ckpt", weights_only=True)) for name in ("last", "best")
    ]


def run(settings: Settings, folder: Path) -> Results:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["trainer.training.run", "sklearn.datasets"])

    def start(*arguments: str) -> multiprocessing.process.BaseProcess:
        process = context.Process(target=command, args=(list(arguments),))
        process.start()
        return process

    def begun(recipe: list[str], out: Path) -> multiprocessing.process.BaseProcess:
        process = start("train", *recipe, *COMMON, "--out", str(out))
        while process.is_alive() and not (out / "config.yaml").exists():
            time.sleep(0.002)
        return process

    draw, results, all_recipes = (
        random.Random(0),
        Results(f"{KILLS} runs, each stopped once"),
        recipes(folder),
    )
    for index, recipe in enumerate(all_recipes):
        process, clock = begun(recipe, folder / f"unbroken-{index}"), time.perf_counter()
        while process.is_alive() and not (folder / f"unbroken-{index}" / "metrics.json").exists():
            time.sleep(0.002)
        seconds = time.perf_counter() - clock
        process.join()
        expected = outcome(folder / f"unbroken-{index}")
        row = results.rows[next(word for word in recipe if word.startswith("schedule="))] = dict.fromkeys(
            ("runs", "unfinished", "identical"), 0
        )
        for attempt in range(KILLS // len(all_recipes)):
            out = folder / f"broken-{index}-{attempt}"
            process = begun(recipe, out)
            time.sleep(draw.uniform(0, 0.9 * seconds))
            if process.is_alive():
                os.kill(process.pid, draw.choice(SIGNALS))
            process.join()
            row["runs"] += 1
            row["unfinished"] += not (out / "metrics.json").exists()
            resumed = start("resume", str(out))
            resumed.join()
            if resumed.exitcode == 0 and outcome(out) == expected:
                row["identical"] += 1
            else:
                results.failed[out.name] = f"differs from the unbroken run (exit status {resumed.exitcode})"
    return results
