"""`stackfit precompute`: estimate a model's batch-norm statistics on some data, into a new checkpoint."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from layers.errors import InputError
from layers.graph import Graph
from layers.kinds.batch_norm.spec import BatchNorm
from trainer.cli.arguments import parse_data_source
from trainer.config.sources import AnySource
from trainer.data.tally import Tally
from trainer.readers.sources import require_files
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.written import record_output
from trainer.terminal.console import Console


def precompute(arguments: Namespace) -> None:
    path, source = checkpoint_path(arguments.model), parse_data_source(arguments.data)
    require_files(source)
    require_unclaimed(arguments.out, [path, *list_data_files([describe(path).config], source)])
    require_replaceable(arguments.out, overwrite=arguments.overwrite)
    _estimate(path, arguments.overrides, source, arguments.out)


def _estimate(path: Path, overrides: Sequence[str], source: AnySource, out: Path) -> None:
    from layers.runtime.precompute import sweep
    from trainer.inference.model import Model
    from trainer.inference.predictor import InferenceBatches

    model, tally = Model.open(path, overrides), Tally()
    norms = [_list_batch_norms(member.network.graph) for member in model.members]
    if not any(norms):
        raise InputError(f"{path} has no batch norm that is not frozen", fix="use the checkpoint as it is")
    split = model.unlabelled_split(source, tally)
    for member, own, names in zip(model.members, model.split_by_member(split), norms, strict=True):
        sweep(member.network, InferenceBatches(own, member.network.device), names)
    model.take_checkpoint().write(out)
    record_output(out)
    console = Console()
    console.show_notes(tally.notes())
    console.say(f"Wrote {out}, with {sum(map(len, norms))} batch norms estimated on {len(split):,} samples.")


def _list_batch_norms(graph: Graph) -> list[str]:
    return [
        node.name for node in graph.pruned().owners if isinstance(node.layer, BatchNorm) and not node.frozen
    ]
