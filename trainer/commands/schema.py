import json
from argparse import Namespace

from layers import registry
from trainer.config.schema import run_file_schema


def run(arguments: Namespace) -> None:
    registry.load_installed_plugins()
    print(json.dumps(run_file_schema(), indent=2, allow_nan=False))
