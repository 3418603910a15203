"""Giving a published model the dropout of our own layers. Torch's draws take a tenth of a fine-tuning step on a CPU."""

from torch import Tensor, nn

from layers.kinds.dropout.engines import dropped


class QuickDropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return (
            dropped(input, self.p, input.device) if self.training and input.is_cpu else super().forward(input)
        )


def speed_up_dropout(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Dropout:
            module.__class__ = QuickDropout
