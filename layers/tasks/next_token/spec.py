from layers.tasks.classes.spec import Classes


class NextToken(Classes, name="next_token"):
    """At each step of a text, the token that follows. The network gives a logit for each of the vocabulary."""

    noun = "the next token"
    other_type = None
    is_causal = True
    takes_threshold = False
