"""`train.init_from`: starting from the weights of an earlier run."""

from layers.errors import listing
from layers.graph import Graph
from layers.kinds.boundary.spec import Scored
from layers.runtime.network import Network
from trainer.job import build_graph
from trainer.storage.checkpoint import Checkpoint


def transfer(checkpoint: Checkpoint, network: Network) -> tuple[set[str], list[str]]:
    """Copy the checkpoint's layers that match the network's by name and shape. Give their names, and notes for the
    user.
    """
    old, new = build_graph(checkpoint.config, checkpoint.encoding), network.graph
    old_labels, new_labels = _find_head_labels(old), _find_head_labels(new)
    reasons, kept = {}, set()
    for node in new.owners:
        if not node.params or isinstance(node.layer, Scored):  # the statistics of targets are found anew
            continue
        stored = checkpoint.weights.get(node.name)
        shapes = {name: param.shape for name, param in node.params.items()}
        if stored is None:
            reasons[node.name] = "it is not in the checkpoint"
        elif node.name in new_labels and old_labels.get(node.name) != new_labels[node.name]:
            reasons[node.name] = "its labels differ"
        elif {name: tuple(tensor.shape) for name, tensor in stored.items()} != shapes:
            reasons[node.name] = "its shape differs"
        else:
            network.load_weights(node.name, **stored)
            kept.add(node.name)
    notes = [f"{len(kept)} layers start from the checkpoint's weights"]
    notes += [
        f"`{name}` starts afresh{', though frozen' if new[name].frozen else ''}: {why}"
        for name, why in reasons.items()
    ]
    unused = [
        name for name in checkpoint.weights if name not in new and not isinstance(old[name].layer, Scored)
    ]
    if unused:
        notes.append(f"this network has no place for the checkpoint's {listing(unused)}")
    return kept, notes


def _find_head_labels(graph: Graph) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each head's last layer with weights, the name of its task and the labels that its values stand for."""
    return {
        graph.weights_before(node).name: (node.layer.task.name, node.layer.task.target.labels)
        for node in graph
        if isinstance(node.layer, Scored)
    }
