import json
import sys
from argparse import Namespace

from layers.errors import InputError
from trainer.commands.arguments import data_source, for_inference, paths_and_overrides
from trainer.data.tally import Tally
from trainer.display.console import Console
from trainer.display.summary import show_scores
from trainer.storage.folders import checkpoint_path


def run(arguments: Namespace) -> None:
    paths, overrides = paths_and_overrides(arguments.words)
    if len(paths) != 1:
        raise InputError("one model is needed", fix="name a checkpoint, or the folder of a run")
    path = checkpoint_path(paths[0])

    from trainer.evaluation.model import Model
    from trainer.evaluation.scoring import infer, score
    from trainer.storage.checkpoint import Checkpoint

    checkpoint = Checkpoint.read(path)
    model, tally = Model(checkpoint, for_inference(checkpoint.config, overrides)), Tally()
    split = model.labelled_split(arguments.data and data_source(arguments.data), tally)
    scores = score(model.network, split, infer(model.network, split))
    Console(sys.stderr).notes(tally.notes())
    if arguments.json:
        print(json.dumps(scores, ensure_ascii=False))
        return
    console = Console()
    console.say(f"The weights of epoch {checkpoint.epoch}, on {len(split):,} rows:")
    show_scores(
        console, "data", {arguments.data or ("test" if model.config.data.test else "validation"): scores}
    )
