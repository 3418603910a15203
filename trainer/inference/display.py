"""How a model shows itself in a console or a notebook: what it predicts, and the scores that its run stored."""

from html import escape
from typing import TYPE_CHECKING

from layers.errors import counted
from trainer.figures.formatting import format_number

if TYPE_CHECKING:
    from trainer.inference.model import Model


def write_text(model: "Model") -> str:
    lines = [
        f"  {split}, {target}: "
        + ", ".join(f"{name} {format_number(value)}" for name, value in metrics.items())
        for split, target, metrics in _list_scores(model)
    ]
    return "\n".join([_introduce(model), *lines])


def write_html(model: "Model") -> str:
    scores = _list_scores(model)
    names = list(dict.fromkeys(name for *_, metrics in scores for name in metrics))
    rows = [
        _write_row("td", [split, target, *(format_number(metrics[n]) if n in metrics else "" for n in names)])
        for split, target, metrics in scores
    ]
    table = f"<table>{_write_row('th', ['split', 'target', *names])}{''.join(rows)}</table>" if rows else ""
    return f"<p>{escape(_introduce(model))}</p>{table}"


def _introduce(model: "Model") -> str:
    inputs = counted(len(model.encoding.input_fields), "input")
    return f"Model of {', '.join(model.evaluators)} from {inputs}, with {model.checkpoint.describe_weights()}"


def _list_scores(model: "Model") -> list[tuple[str, str, dict[str, float]]]:
    stored = model.checkpoint.summary.scores if model.checkpoint.summary else {}
    return [(split, target, metrics) for split, own in stored.items() for target, metrics in own.items()]


def _write_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
