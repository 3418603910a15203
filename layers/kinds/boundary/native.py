from layers.graph import Node
from layers.kinds.boundary.spec import Output, Scored
from layers.native.recorder import Recorder, Slot
from layers.native.registration import native


def _declines_probabilities(node: Node) -> str | None:
    return "takes logits, not probabilities" if getattr(node.layer, "probabilities", False) else None


@native(Output, Scored, declines=_declines_probabilities)
def output(recorder: Recorder[Output], x: Slot, **statistics: Slot) -> Slot:
    return x
