from typing import TYPE_CHECKING

from layers.errors import Mistake
from layers.graph import Node
from layers.tasks.classes.spec import Classes

if TYPE_CHECKING:
    from layers.wiring import Site

LOOK_BACK = "use `causal: true` on attention, `padding: causal` on conv1d, a one-way rnn, and no pooling"


class NextToken(Classes, name="next_token"):
    """The task of predicting the next token at each step of a text. The network gives a logit for each known token."""

    noun = "the next token"
    other_type = None
    takes_threshold = False
    can_calibrate = False

    def connect(self, site: "Site", source: Node) -> Node:
        """Reject each layer that looks ahead, since it could read the target off the input."""
        for node in site.ancestors(source):
            timelines = {site.draft.nodes[name].timeline for name in node.sources} - {None}
            if timelines and (node.timeline not in timelines or node.layer.looks_ahead(*node.input_shapes)):
                problem = f"{node}: can see ahead to the token that is to be predicted"
                site.draft.mistakes.append(Mistake(problem, LOOK_BACK, node.key))
        return source
