from layers.tasks.classes.objective import ClassesObjective
from layers.tasks.next_token.spec import NextToken


class NextTokenObjective(ClassesObjective, of=NextToken):
    """Cross-entropy for the next token, in nats for each token."""
