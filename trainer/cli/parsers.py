"""The arguments of each command. Parsing them imports no command, so that `--help` and mistakes are quick."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "groups", "plugins", "searchpath")
MODEL_HELP = "a checkpoint, or a run folder for its best one"
JSON_HELP = "print one JSON value and nothing else"

AddCommand = Callable[..., argparse.ArgumentParser]


def build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Build the parser of `stackfit` itself, and the parser of each command by its name."""
    root = argparse.ArgumentParser(
        prog="stackfit",
        description="Describe a neural network in YAML and train it on your own data.",
        epilog="Start with `stackfit train`, or with `stackfit init DATA --target NAME > run.yaml`.",
    )
    commands = root.add_subparsers(title="commands", metavar="COMMAND")
    for add_group in (_add_training, _add_scoring, _add_answering, _add_trusting, _add_inspecting):
        add_group(partial(_add_command, commands))
    return root, commands.choices


def _add_command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    summary: str,
    *,
    module: str = "",
    run_file: bool = False,
    writes_file: bool = False,
) -> argparse.ArgumentParser:
    """Add a command's parser, with the options that commands share.

    The command is run by the function called `name`, in `module` or else in the module called `name`.
    """
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(module=f"trainer.cli.{module or name}", cfg=None, info=None)
    if run_file:
        parser.add_argument(
            "words", nargs="*", metavar="FILE.yaml | key=value", help="a run file, then overrides"
        )
        parser.add_argument("--config-name", "-cn", metavar="NAME", help="the run file, as Hydra names it")
        parser.add_argument("--config-path", "-cp", type=Path, metavar="DIR", help="the folder of that file")
        parser.add_argument(
            "--config-dir",
            "-cd",
            type=Path,
            metavar="DIR",
            help="a further folder of groups and run files",
        )
    if writes_file:
        parser.add_argument(
            "--overwrite",
            action="store_true",
            help="replace a file that stackfit did not write, or that has changed",
        )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a Python file that defines layers",
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="MODULE",
        help="let a stored run use the code of this module",
    )
    return parser


def _add_training(command: AddCommand) -> None:
    train = command("train", "train a network; with no arguments, on scikit-learn's digits", run_file=True)
    train.add_argument(
        "--out", type=Path, metavar="DIR", help="the run folder (default: a fresh one under runs/)"
    )
    train.add_argument(
        "-m", "--multirun", action="store_true", help="sweep: overrides may give several values"
    )

    resume = command("resume", "continue a run or a sweep exactly where it stopped", module="train")
    resume.add_argument("folder", type=Path, metavar="DIR")
    resume.add_argument(
        "overrides", nargs="*", metavar="key=value", help="such as train.epochs=N, to go on for longer"
    )

    check = command(
        "check", "validate a run, and show its fields, layers and shapes", module="authoring", run_file=True
    )
    check.add_argument("--json", action="store_true", help=JSON_HELP)

    init = command("init", "print a commented run file for some data", module="authoring")
    init.add_argument("data", metavar="DATA")
    init.add_argument("overrides", nargs="*", metavar="key=value", help="settings to start from")
    init.add_argument(
        "--target", action="append", default=[], metavar="NAME", help="what to predict; may be repeated"
    )
    init.add_argument("--horizon", type=int, metavar="N", help="forecast the target this many steps ahead")

    precompute = command(
        "precompute", "estimate a model's batch-norm statistics exactly, on some data", writes_file=True
    )
    precompute.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    precompute.add_argument(
        "overrides", nargs="*", metavar="key=value", help="`train.accelerator=cpu`, `engine=NAME`"
    )
    precompute.add_argument("--data", required=True, metavar="FILE", help="it needs no target")
    precompute.add_argument("--out", type=Path, required=True, metavar="CKPT", help="the new checkpoint")

    for parser in (train, check):
        parser.add_argument(
            "--cfg", "-c", choices=["job", "hydra", "all"], help="print the composed config and stop"
        )
        parser.add_argument("--package", "-p", metavar="KEY", help="with --cfg, print only this section")
        parser.add_argument(
            "--resolve", action="store_true", help="with --cfg, which always resolves references"
        )
        parser.add_argument(
            "--info",
            "-i",
            nargs="?",
            const="all",
            choices=INFO_TOPICS,
            help="print where the config comes from and stop",
        )


def _add_scoring(command: AddCommand) -> None:
    evaluate = command("evaluate", "score a model, or compare several", writes_file=True)
    evaluate.add_argument(
        "words", nargs="+", metavar="MODEL | key=value", help=f"{MODEL_HELP}; a sweep folder; `engine=NAME`"
    )
    evaluate.add_argument(
        "--data", metavar="FILE", help="default: the run's test data, else its validation rows"
    )
    evaluate.add_argument("--top", type=int, metavar="N", help="a sweep's best N trials (default: 5)")
    evaluate.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML report")
    evaluate.add_argument("--by", metavar="COLUMN", help="also score each value of this column")
    evaluate.add_argument(
        "--predictions", type=Path, metavar="FILE", help="also write each prediction beside the truth"
    )
    evaluate.add_argument(
        "--baselines", action="store_true", help="compare with scikit-learn's linear model and boosted trees"
    )
    _add_beam(evaluate)
    evaluate.add_argument("--json", action="store_true", help=JSON_HELP)

    runs = command("runs", "list runs and sweeps, newest first")
    runs.add_argument(
        "folder", nargs="?", type=Path, default=Path("runs"), metavar="DIR", help="default: runs"
    )
    runs.add_argument("--json", action="store_true", help=JSON_HELP)


def _add_beam(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--beam", type=int, default=1, metavar="N", help="search for a sequence with N candidates"
    )


def _add_answering(command: AddCommand) -> None:
    predict = command("predict", "write a prediction for each sample", writes_file=True)
    predict.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    predict.add_argument("data", metavar="[MODEL ...] DATA", help="several models are averaged")
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN,...", help="copy these columns of the data"
    )
    predict.add_argument(
        "--future", metavar="PLAN", help="for a forecast: the rows wanted, with their known columns"
    )
    _add_beam(predict)
    predict.add_argument("--layer", metavar="NAME", help="add this layer's output, as a column of lists")
    predict.add_argument(
        "--threshold", type=float, metavar="T", help="give the positive class from this probability on"
    )
    predict.add_argument(
        "words",
        nargs="*",
        metavar="DATA | key=value",
        help="more files of one table; `engine=NAME`, `data.format.*`",
    )
    predict.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help=".csv, .tsv, .parquet or .jsonl"
    )

    serve = command("serve", "answer requests for predictions over HTTP")
    serve.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    serve.add_argument("overrides", nargs="*", metavar="key=value", help="as for `predict`")
    serve.add_argument(
        "--host", default="127.0.0.1", help="default: %(default)s, which only this machine can reach"
    )
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s; 0 takes any free one")
    _add_beam(serve)
    serve.add_argument("--threshold", type=float, metavar="T", help="as for `predict`")
    serve.add_argument(
        "--max-body", type=int, default=16, metavar="MIB", help="the largest request (default: %(default)s)"
    )
    serve.add_argument(
        "--max-decoded",
        type=int,
        metavar="MIB",
        help="the largest request once decoded; one sample may have an eighth (default: 4096)",
    )
    serve.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a further name for the Host header, such as a proxy's, or * for any",
    )

    generate = command("generate", "print a sample of text from a next-token model")
    generate.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    generate.add_argument("overrides", nargs="*", metavar="key=value", help="`engine=NAME`")
    generate.add_argument("--prompt", default="", metavar="TEXT", help="the text to go on from")
    generate.add_argument("--length", type=int, default=500, metavar="N", help="tokens to add (default: 500)")
    generate.add_argument(
        "--temperature",
        type=float,
        default=1.0,
        metavar="T",
        help="lower is tamer, and 0 takes the likeliest token",
    )
    generate.add_argument("--top-k", type=int, metavar="K", help="draw only from the K likeliest tokens")
    generate.add_argument(
        "--seed", type=int, metavar="S", help="repeat a sample (default: a new one each time)"
    )

    export = command(
        "export", "write a model as ONNX or a torch.export program, with its preprocessing", writes_file=True
    )
    export.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
    export.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="the .onnx or .pt2 file to write"
    )
    export.add_argument(
        "--int8", action="store_true", help="quantise an ONNX model, and compare it with the float one"
    )
    export.add_argument(
        "--data", metavar="FILE", help="rows to check and calibrate on (default: the run's training rows)"
    )


def _add_trusting(command: AddCommand) -> None:
    explain = command("explain", "say what each column adds to each prediction", writes_file=True)
    drift = command("drift", "say whether new data is still like the training data", writes_file=True)
    for parser in (explain, drift):
        parser.add_argument("model", type=Path, metavar="MODEL", help=MODEL_HELP)
        parser.add_argument("data", metavar="DATA", help="it needs no target")
        parser.add_argument("overrides", nargs="*", metavar="key=value", help="as for `predict`")
    explain.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help=".csv, .tsv, .parquet or .jsonl; .html for charts",
    )
    explain.add_argument("--target", metavar="NAME", help="for a model with several")
    explain.add_argument(
        "--class",
        dest="label",
        metavar="LABEL",
        help="default: the positive class, or else the predicted one",
    )
    explain.add_argument(
        "--rows", type=int, metavar="N", help="only the first N (default: all, or 20 for a page)"
    )
    drift.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN,...",
        help="columns that are meant to move, as dates are",
    )
    drift.add_argument("--report", type=Path, metavar="FILE", help="also write a page of training beside now")
    drift.add_argument("--json", action="store_true", help=JSON_HELP)


def _add_inspecting(command: AddCommand) -> None:
    command(
        "verify", "compare each layer's engine with the reference, in values and gradients", run_file=True
    )

    draw = command("draw", "draw the graph of a run file or a model", run_file=True, writes_file=True)
    draw.add_argument("--out", type=Path, required=True, metavar="FILE", help=".dot, or .svg with Graphviz")
    draw.add_argument(
        "--optimized", action="store_true", help="the graph as it runs, with engines and copies"
    )

    layers = command("layers", "list the layer types, or describe one", module="authoring")
    layers.add_argument("type", nargs="?", metavar="TYPE")

    command("schema", "print the JSON Schema of run files, for editors", module="authoring")
