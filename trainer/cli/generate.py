"""`stackfit generate`: print a sample of text from a next-token model."""

from argparse import Namespace

from trainer.storage.folders import checkpoint_path
from trainer.streams import escape_text


def generate(arguments: Namespace) -> None:
    path = checkpoint_path(arguments.model)

    from trainer.inference.model import Model

    model = Model.open(path, arguments.overrides)
    text = model.generate(
        arguments.prompt, arguments.length, arguments.temperature, arguments.top_k, arguments.seed
    )
    print(escape_text(text))
