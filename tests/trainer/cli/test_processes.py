"""What only a fresh interpreter can show: which libraries load, and what they print."""

import subprocess
import sys

SCRIPT = """
import contextlib, io, sys
from trainer.cli.main import main
from trainer.cli.parsers import build_parsers

def run(line):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            return main(line.split())
        except SystemExit as stop:
            return stop.code

lines = ["--help", *(f"{name} --help" for name in build_parsers()[1])]
assert not any(map(run, lines))
print([run(line) for line in sys.argv[1:]], "torch" in sys.modules)
"""


def python(*arguments):
    done = subprocess.run([sys.executable, "-P", "-c", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_help_check_init_and_mistakes_never_import_torch(run_file):
    lines = [
        "check run.yaml",
        "init train.csv --target label",
        "train run.yaml --cfg job",
        "train run.yaml train.epoch=1",
        "train run.yaml data.target=absent",
        "train run.yaml network.layers.tanh.from=absent",
        "predict absent.ckpt train.csv --out out.csv",
        "evaluate absent.ckpt",
    ]
    assert python(SCRIPT, *lines).stdout.strip() == "[0, 0, 0, 2, 2, 2, 2, 2] False"


def test_training_prints_a_line_for_each_epoch_and_nothing_of_lightnings(run_file, tmp_path):
    done = python("from trainer.cli.main import run; run()", "train", "run.yaml", "--out", "out")
    assert done.stderr == ""
    assert sum(line.startswith("epoch ") for line in done.stdout.splitlines()) == 2
    assert not any(word in done.stdout for word in ("GPU", "TPU", "Lightning", "Tip"))
    assert {path.name for path in tmp_path.iterdir()} == {"run.yaml", "train.csv", "out"}
