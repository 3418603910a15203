"""A module, a loss, an optimizer and a callback, in plain torch and Lightning. Nothing here imports stackfit."""

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import nn


class GatedUnit(nn.Module):
    """Half of its units decide how much of the other half passes."""

    def __init__(self, units, dropout=0.1):
        super().__init__()
        self.linear = nn.LazyLinear(2 * units)  # the first batch tells it the size of its input
        self.norm = nn.BatchNorm1d(units)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x):
        return self.dropout(self.norm(F.glu(self.linear(x))))


class FocalLoss(nn.Module):
    """Cross-entropy that counts for less where the network is already right (Lin and others, 2017)."""

    def __init__(self, gamma=2.0):
        super().__init__()
        self.gamma = gamma

    def forward(self, logits, target):
        losses = F.cross_entropy(logits, target, reduction="none")
        # One for each sample, so that rows can have weights.
        return (1 - torch.exp(-losses)) ** self.gamma * losses


class SignMomentum(torch.optim.Optimizer):
    """Moves every weight by the same amount, against the sign of its smoothed gradient."""

    def __init__(self, params, lr=1e-3, beta=0.9):
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    smoothed = self.state[weight].setdefault("smoothed", torch.zeros_like(weight))
                    weight.sub_(smoothed.lerp_(weight.grad, 1 - group["beta"]).sign(), alpha=group["lr"])
        return loss


class SpikeClipper(pl.Callback):
    """Scales down a gradient that is far longer than the recent ones."""

    def __init__(self, factor=2.0):
        self.factor = factor
        self.usual = None

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        most = self.factor * self.usual if self.usual else float("inf")
        norm = min(nn.utils.clip_grad_norm_(pl_module.parameters(), most).item(), most)
        self.usual = 0.9 * (self.usual or norm) + 0.1 * norm

    def state_dict(self):
        return {"usual": self.usual}

    def load_state_dict(self, state_dict):
        self.usual = state_dict["usual"]
