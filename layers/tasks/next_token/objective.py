from layers.tasks.classes.objective import ClassesObjective
from layers.tasks.next_token.spec import NextToken


class NextTokenObjective(ClassesObjective, of=NextToken):
    """The loss is in nats for each token."""
