"""Fields that share an embedding must agree on what each code means. The network tells which they are."""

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


def trial_signatures(encoding: Encoding) -> dict[str, Input]:
    """The inputs with vocabularies of one size, so that a network can be wired before they are merged."""
    inputs = encoding.input_signatures()
    sizes = {name: len(labels) + 1 for name, labels in _vocabularies(encoding).items()}
    return inputs | {name: inputs[name].clone(levels=[max(sizes.values())]) for name in sizes}


def _vocabularies(encoding: Encoding) -> dict[str, list[str]]:
    return {each.name: each.code_labels() for each in encoding.inputs if isinstance(each, HasVocabulary)}


def unmerged_groups(layers: Sequence[Layer], encoding: Encoding) -> list[list[str]]:
    """Groups of fields that share an embedding, directly or through each other, but not yet a vocabulary."""
    if not any(isinstance(layer, Shared) for layer in nested_layers(layers)):
        return []
    graph = wire(layers, trial_signatures(encoding), encoding.target_signatures())
    labels = _vocabularies(encoding)
    readers = [
        [node.sources[0] for node in users]
        for users in graph.users.values()
        if isinstance(users[0].layer, Lookup)
    ]
    return [
        group for group in joined(readers) if any(labels.get(name) != labels.get(group[0]) for name in group)
    ]


def joined(groups: Sequence[Sequence[str]]) -> list[list[str]]:
    """Groups that overlap become one.

    >>> joined([["a", "b"], ["x", "y"], ["c", "b"]])
    [['x', 'y'], ['a', 'b', 'c']]
    """
    separate: list[set[str]] = []
    for group in map(set, groups):
        overlapping = [other for other in separate if other & group]
        separate = [*(other for other in separate if other not in overlapping), group.union(*overlapping)]
    return [sorted(group) for group in separate]


def refusal_to_merge(group: Sequence[str]) -> InputError:
    """For fields whose vocabularies a checkpoint has settled."""
    problem = f"{listing(group)} share an embedding, but the checkpoint has a vocabulary for each"
    return InputError(problem, fix="give each its own embedding, or start afresh", key=("train", "init_from"))
