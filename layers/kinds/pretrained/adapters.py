"""Adding low-rank adapters to a model through peft, and merging them into its weights."""

from typing import Any

from torch import nn

from layers.errors import InputError
from layers.kinds.pretrained.library import require_extra, summarize_error
from layers.kinds.pretrained.spec import Lora


def add_adapters(model: Any, lora: Lora, name: str) -> None:
    """Give the model called `name` adapters that change nothing yet. They are its only weights that learn."""
    require_extra("peft")
    from peft import LoraConfig, inject_adapter_in_model

    dense = [path for path, each in model.named_modules() if type(each).__name__ in ("Linear", "Conv1D")]
    settings: dict[str, Any] = {
        "r": lora.rank,
        "lora_alpha": lora.alpha or 2 * lora.rank,
        "lora_dropout": lora.dropout,
        "target_modules": lora.modules or dense,
        "fan_in_fan_out": any(type(each).__name__ == "Conv1D" for each in model.modules()),  # as in GPT-2
    }
    if not settings["target_modules"]:
        fix = "name its convolutions under `lora.modules`, or use `unfreeze`"
        raise InputError(f"`{name}` has no dense layers to adapt", fix=fix, key=("lora",))
    try:
        inject_adapter_in_model(LoraConfig(**settings), model)
    except ValueError as error:
        known = ", ".join(dict.fromkeys(path.rpartition(".")[2] for path in dense))
        problem = f"`{name}` cannot take these adapters: {summarize_error(error)}"
        raise InputError(problem, fix=f"name some of {known}", key=("lora", "modules")) from None


def merge_adapters(model: nn.Module) -> None:
    """Add each adapter's product to the weights that it adapts, and remove it."""
    from peft.tuners.lora import LoraLayer

    for name, child in model.named_children():
        if isinstance(child, LoraLayer):
            child.merge()
            setattr(model, name, child.get_base_layer())
        else:
            merge_adapters(child)
