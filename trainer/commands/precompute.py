from argparse import Namespace
from dataclasses import replace

from layers.errors import InputError
from layers.kinds.batch_norm.spec import BatchNorm
from layers.runtime.precompute import sweep
from trainer.commands.arguments import data_source, require_new_output
from trainer.data.sources import paths_of
from trainer.data.tally import Tally
from trainer.display.console import Console
from trainer.evaluation.batches import InferenceBatches
from trainer.evaluation.model import Model
from trainer.storage.folders import checkpoint_path


def run(arguments: Namespace) -> None:
    path, source = checkpoint_path(arguments.model), data_source(arguments.data)
    model, tally = Model.open(path), Tally()
    require_new_output(arguments.out, [path, *paths_of(source), *model.data_files])
    network = model.network
    names = [
        node.name for node in network.graph.pruned() if isinstance(node.layer, BatchNorm) and not node.frozen
    ]
    if not names:
        raise InputError(f"{path} has no batch norm that is not frozen", fix="use the checkpoint as it is")
    split = model.unlabelled_split(source, tally)
    sweep(network, InferenceBatches(split, network.device), names)
    replace(model.checkpoint, weights=network.snapshot(), training=None).write(arguments.out)
    console = Console()
    console.notes(tally.notes())
    console.say(f"Wrote {arguments.out}, with {len(names)} batch norms estimated on {len(split):,} samples.")
