from argparse import Namespace
from pathlib import Path

from layers.errors import InputError
from trainer.commands.arguments import data_source
from trainer.config.composition import Composer
from trainer.config.overrides import PATH_KEYS, Override, parse_override
from trainer.data.readers.folders import with_split_folders
from trainer.display.run_file import run_file
from trainer.job import prepare


def run(arguments: Namespace) -> None:
    source = data_source(arguments.data)
    given = [Override("data.train", source, f"DATA {arguments.data}")]
    if targets := [name.replace("${", r"\${") for name in arguments.target]:
        given.append(Override("data.target", targets, "--target"))
    given += map(parse_override, arguments.overrides)
    composition = Composer(None).compose(given)
    if not composition.config.data.target and not Path(str(source)).is_dir():
        raise InputError("nothing says what to predict", fix="add --target NAME")
    paths = [each for each in given if each.key.startswith(PATH_KEYS)]
    as_typed = composition.config.data.clone(train=source)
    paths += [
        Override(f"data.{split}", folder, f"DATA {arguments.data}")
        for split, folder in with_split_folders(as_typed).sources().items()
        if folder != as_typed.sources().get(split)
    ]
    print(run_file(prepare(composition), paths))
