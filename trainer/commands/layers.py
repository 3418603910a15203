import textwrap
from argparse import Namespace

from layers import registry
from layers.declarations import kind_called
from layers.export import manual


def run(arguments: Namespace) -> None:
    if arguments.type is not None:
        print(manual.as_text(kind_called(arguments.type)))
        return
    registry.load_installed_plugins()
    kinds = registry.kinds()
    margin = max(map(len, kinds)) + 2
    for name, kind in kinds.items():
        shorthands = f" Also written {', '.join(kind.shorthands())}." if kind.shorthands() else ""
        lines = textwrap.wrap(manual.summary(kind) + shorthands, manual.WIDTH - margin)
        print(name.ljust(margin) + f"\n{' ' * margin}".join(lines))
    print("\n`stackfit layers TYPE` describes one, with its options.")
