"""Which weights an entry of `optimizer.no_decay` stands for."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from layers.errors import Mistake, Mistakes, suggestion
from layers.graph import Graph, Node
from trainer.config.optimization import USUALLY_UNDECAYED


def _list_names(node: Node, tensor: str) -> list[str]:
    """List the names by which `no_decay` can select a tensor.

    They are its layer's type, and any consecutive parts of `BLOCK.LAYER.TENSOR`, such as `LAYER.TENSOR`.
    """
    parts = f"{node.name}.{tensor}".split(".")
    runs = (parts[start:end] for start in range(len(parts)) for end in range(start + 1, len(parts) + 1))
    return [node.layer.type_name, *map(".".join, runs)]


def is_named(pattern: str, node: Node, tensor: str) -> bool:
    return any(fnmatchcase(name, pattern) for name in _list_names(node, tensor))


def check_no_decay(patterns: Iterable[str], graph: Graph) -> None:
    learnt = [(node, name) for node in graph for name, param in node.params.items() if param.role == "learnt"]
    known = [name for each in learnt for name in _list_names(*each)]
    Mistakes(
        Mistake(f"`{pattern}` names no weight", suggestion(pattern, known), ("optimizer", "no_decay", index))
        for index, pattern in enumerate(patterns)
        if pattern not in USUALLY_UNDECAYED and not any(is_named(pattern, *each) for each in learnt)
    ).raise_any()
