"""The default network of a forecast."""

from collections.abc import Sequence

from layers.tasks.forecast.window.spec import FUTURE, HISTORY, PAST
from trainer.inputs.base import InputEncoder, Layers
from trainer.tasks.forecast.window.encoder import WindowEncoder

UNITS = 256


def build_network(inputs: Sequence[InputEncoder], values: int, loss: str | None) -> Layers:
    """List the layers of a residual network over the history and the calendar. `values` counts the forecast numbers.

    The head also reads the history, as a linear model would. Columns that change from step to step stay out of the
    residual network: given all their steps, it would learn to recognise each training window by them. They enter
    through `column_effects`, whose few weights are shared by all steps.
    """
    windows = {each.name: each for each in inputs if isinstance(each, WindowEncoder)}
    flat_history = f"flat_{HISTORY}"
    known = windows[PAST].known if PAST in windows else []
    if PAST in windows:
        first: Layers = [
            {"type": "column_effects", "name": "effects"},
            {"type": "flatten", "name": flat_history},
        ]
        calendar = (
            ["effects.calendar"] if FUTURE in windows and len(windows[FUTURE].columns) > len(known) else []
        )
        linear = [flat_history, "effects.recent"]
    else:
        first = [{"type": "flatten", "name": f"flat_{name}", "from": name} for name in windows]
        calendar, linear = [f"flat_{FUTURE}"] if FUTURE in windows else [], [flat_history]
    parts = [flat_history, *calendar, *(["features"] if len(windows) < len(inputs) else [])]
    dense = {"type": "dense", "units": UNITS}
    block = ["relu", dense, "relu", {"type": "dropout", "rate": 0.25}, dense]
    body = [
        *first,
        *([{"type": "concat", "name": "joined", "from": parts}] if len(parts) > 1 else []),
        dense | {"name": "hidden"},
        {"type": "block", "name": "mix", "repeat": 2, "residual": True, "layers": block},
        {"type": "concat", "name": "with_history", "from": ["mix", *linear]},
    ]
    options = {"loss": loss} if loss else {}
    if not known:
        return [*body, {"type": "head"} | options]
    return [
        *body,
        # An effect is stronger in some series and at some steps than in others.
        {"type": "dense", "name": "sensitivity", "from": "mix", "units": values},
        {"type": "multiply", "name": "own_effects", "from": ["sensitivity", "effects.ahead"]},
        {"type": "add", "name": "all_effects", "from": ["own_effects", "effects.ahead"]},
        {"type": "forecast_head", "name": "head", "from": ["with_history", "all_effects"]} | options,
    ]
