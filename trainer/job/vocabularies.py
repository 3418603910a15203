"""Finding the fields that share an embedding in the network, and so need one vocabulary."""

from collections.abc import Sequence

from layers.base import Layer
from layers.declarations import nested_layers
from layers.errors import InputError, listing
from layers.kinds.boundary.spec import Input
from layers.kinds.embedding.spec import Lookup
from layers.kinds.shared.spec import Shared
from layers.wiring import wire
from trainer.dataset.encoding import Encoding
from trainer.inputs.abilities import HasVocabulary


def make_trial_signatures(encoding: Encoding) -> dict[str, Input]:
    """Return the inputs' signatures with every vocabulary enlarged to the size of the largest.

    A network whose fields share an embedding can then be wired before their vocabularies are merged.
    """
    inputs = encoding.input_signatures()
    sizes = {name: len(labels) + 1 for name, labels in _collect_vocabularies(encoding).items()}
    return inputs | {name: inputs[name].clone(levels=[max(sizes.values())]) for name in sizes}


def _collect_vocabularies(encoding: Encoding) -> dict[str, list[str]]:
    return {each.name: each.code_labels() for each in encoding.inputs if isinstance(each, HasVocabulary)}


def find_unmerged_groups(layers: Sequence[Layer], encoding: Encoding) -> list[list[str]]:
    """Find groups of fields that share an embedding, directly or through each other, but not yet a vocabulary."""
    if not any(isinstance(layer, Shared) for layer in nested_layers(layers)):
        return []
    graph = wire(layers, make_trial_signatures(encoding), encoding.target_signatures())
    labels = _collect_vocabularies(encoding)
    readers = [
        [node.sources[0] for node in users]
        for users in graph.users.values()
        if isinstance(users[0].layer, Lookup)
    ]
    return [
        group
        for group in merge_overlapping(readers)
        if any(labels.get(name) != labels.get(group[0]) for name in group)
    ]


def merge_overlapping(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Merge the groups that have a name in common.

    >>> merge_overlapping([["a", "b"], ["x", "y"], ["c", "b"]])
    [['x', 'y'], ['a', 'b', 'c']]
    """
    separate: list[set[str]] = []
    for group in map(set, groups):
        overlapping = [other for other in separate if other & group]
        separate = [*(other for other in separate if other not in overlapping), group.union(*overlapping)]
    return [sorted(group) for group in separate]


def make_merge_error(group: Sequence[str]) -> InputError:
    """The error for fields that share an embedding although the checkpoint has a vocabulary for each."""
    problem = f"{listing(group)} share an embedding, but the checkpoint has a vocabulary for each"
    return InputError(problem, fix="give each its own embedding, or start afresh", key=("train", "init_from"))
