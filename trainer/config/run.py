"""`RunConfig`, which holds all of a run's settings, and its `network`, `engine`, `train` and `sweep` sections."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from layers.declarations import Stack
from layers.options import AlsoWritten, Name, OneOrMore, Options, OrSwitch, Rate
from layers.preference import AUTO, EngineName
from layers.user_code.spec import Code
from trainer.config.data import DataConfig
from trainer.config.logger import Loggers, NoLogger
from trainer.config.optimization import AdamW, CosineSchedule, OptimizerConfig, ScheduleConfig

Seed = Annotated[int, Field(ge=0, lt=2**63)]


class NetworkConfig(Options):
    layers: Stack | None = None
    """The layers, in order. By default a network that suits the data."""
    pretrained: bool = Field(default=False, exclude=True)
    """Without `layers`: give each text and image a small pretrained encoder. `network=pretrained` sets this."""
    variant: Literal["usual", "periodic", "binned", "swapped"] | None = Field(default=None, exclude=True)
    """Without `layers`: a variant of the default network for a table, for an ensemble. `periodic` and `binned` embed
    the numbers in that way. `swapped` gives classes the network for numbers, and numbers that for classes."""
    blocks: dict[str, Any] | None = Field(default=None, exclude=True)
    """Blocks by name, with `params` and `layers`, to use like any type. A run stores each use as a `block`."""


class EngineConfig(Options):
    prefer: OneOrMore[EngineName] = Field(default=list(AUTO), min_length=1)
    """Each layer gets the first of these engines that accepts it."""


class OwnMetric(Code):
    """A torchmetrics metric, or a function of `(y_true, y_pred)` or of `(predictions, targets)`."""

    supplied_by_name = ("sample_weight", "quantiles")

    higher_is_better: bool | None = None
    """Whether a higher score is better. Needed to monitor the metric, unless it declares this itself."""
    targets: OneOrMore[Name] | None = None
    """The targets to score with this metric. By default all."""


class TrainConfig(Options):
    epochs: PositiveInt | None = None
    """Passes over the training rows. By default a number that suits the data."""
    batch_size: PositiveInt | None = None
    """Samples in a minibatch, over all devices. By default a number that suits the data."""
    seed: Seed = 0
    """Decides the first weights, the order of the rows, dropout and augmentation."""
    balance: bool = False
    """Draw the target's classes equally often. The answers then favour rare classes, and the probabilities stay
    calibrated."""
    monitor: str = "loss"
    """The validation score that picks the best epoch: `loss`, `METRIC` or `TARGET.METRIC`."""
    patience: PositiveInt | None = 20
    """Stop after this many epochs without a better score. `null` never stops early."""
    max_steps: PositiveInt | None = None
    """Stop after this many optimizer steps. The schedule ends there too."""
    max_time: PositiveFloat | None = None
    """Stop after this many seconds of training and validation."""
    metrics: dict[Name, OwnMetric] = {}
    """Further scores, each under a name of your choice."""
    tuned: dict[str, dict[str, FiniteFloat | list[FiniteFloat]]] = {}
    """For each target, fixed values such as `threshold` that replace those tuned on the validation rows.

    A sweep with folds fills this in for its last fit, from the out-of-fold predictions.
    """
    ema: Rate | None = None
    """Score and keep a moving average of the weights, with this decay for each step, such as 0.999."""
    keep_epochs: Annotated[NonNegativeInt | bool, AlsoWritten(lambda _: {"type": "boolean"})] = 0
    """Keep `epoch_N.ckpt` for this many of the latest epochs, or with `true` for all."""
    clip_norm: PositiveFloat | None = None
    """Scale the gradient down to this norm when it is longer."""
    accumulate: PositiveInt = 1
    """Minibatches in each optimizer step."""
    precision: Literal["auto", "32", "64", "bf16"] = "auto"
    """Float32, float64, or float32 weights with bfloat16 arithmetic while training. `auto` takes `bf16` for pretrained
    and convolutional networks on a processor that has it, and otherwise `32`."""
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` uses a CUDA GPU when there is one."""
    devices: Annotated[int, Field(ge=1, le=256)] = 1
    """The number of processes on each machine, one for each GPU. Every batch is divided among them."""
    num_nodes: PositiveInt = 1
    """Machines, each started by torchrun or Slurm."""
    init_from: str | None = None
    """A checkpoint or a run folder to fine-tune."""
    threads: PositiveInt | None = None
    """CPU threads. By default one for a small network, and all cores otherwise."""
    checkpoint_every: PositiveFloat = 60.0
    """Seconds between writes of `last.ckpt` within an epoch."""
    log_every: PositiveInt | None = None
    """Log the step's loss and learning rate after each this many optimizer steps."""
    profiler: Literal["simple", "advanced", "pytorch"] | None = None
    """One of Lightning's profilers, which writes its findings to the run folder."""
    trace_level: NonNegativeInt = 0
    """How much layers log: 1 for shapes, 1000 for a summary of each output and gradient, 1000000 for their values."""
    track_gap_nans: bool = False
    """Fill padding with NaN, and name the first layer that leaks it or makes a NaN."""

    @field_validator("precision", "accelerator", mode="before")
    @classmethod
    def _accept_lightning_spelling(cls, value: object) -> str:
        ours = {"32-true": "32", "64-true": "64", "bf16-mixed": "bf16", "gpu": "cuda"}
        return ours.get(str(value), str(value))


class PruneConfig(Options):
    keep: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """A trial continues while it ranks within this top share of the finished trials. 0.5 compares with their median."""
    warmup: Rate = 0.25
    """The share of its epochs that a trial runs before it can be pruned."""
    after: PositiveInt = 3
    """How many trials must have finished before any is pruned."""


class SweepConfig(Options):
    """What `stackfit train -m` does."""

    params: dict[str, Any] = {}
    """Keys to vary, each with a list of values or text in Hydra's sweep grammar."""
    objective: str | None = None
    """The validation score that ranks the trials. By default the first target's accuracy, span F1 or RMSE."""
    trials: PositiveInt | None = None
    """Search with this many trials, in place of the whole grid. A sweep with an `interval` takes 20."""
    workers: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Trials that run at a time. By default one for each GPU, or else for each core."""
    folds: Annotated[int, Field(ge=2)] | None = None
    """Cross-validate each trial, cutting the folds as `data.split` says."""
    seeds: OneOrMore[Seed] | None = Field(default=None, min_length=1)
    """Repeat each trial with this many seeds from `train.seed` on, or with two or more listed ones."""
    final: Literal["ensemble", "refit"] | None = None
    """With `folds`, what `best.ckpt` is: the mean of the folds' models from the best mix of trials, or the best trial
    fitted again on all rows. By default `ensemble` for a table, unless its folds follow each other in time."""
    prune: OrSwitch[PruneConfig] = None
    """With `true`, stop a trial whose objective falls behind the median of earlier ones at the same epoch."""

    @field_validator("params", mode="before")
    @classmethod
    def _flatten_params(cls, params: object) -> object:
        """Turn nested keys under `params` into dotted ones."""
        while isinstance(params, dict) and (
            nested := [key for key in params if isinstance(params[key], dict)]
        ):
            inner = {f"{key}.{name}": value for key in nested for name, value in params[key].items()}
            params = {key: value for key, value in params.items() if key not in nested} | inner
        return params

    def list_seeds(self, first: int) -> Sequence[int]:
        if self.seeds is not None and len(self.seeds) > 1:
            return list(dict.fromkeys(self.seeds))
        return range(first, first + max(self.seeds[0] if self.seeds else 1, 1))

    @property
    def runs_per_trial(self) -> int:
        return len(self.list_seeds(0)) * (self.folds or 1)


class RunConfig(Options):
    vars: dict[str, Any] = {}
    """Values under any names, for references such as `${vars.width}` and for sweeps."""
    data: DataConfig = DataConfig()
    network: NetworkConfig = NetworkConfig()
    engine: EngineConfig = EngineConfig()
    optimizer: OptimizerConfig = AdamW()
    schedule: ScheduleConfig = CosineSchedule()
    train: TrainConfig = TrainConfig()
    logger: Loggers = [NoLogger()]
    callbacks: dict[Name, Code | None] = {}
    """Lightning callbacks, each under a name of your choice. `null` switches one off."""
    sweep: SweepConfig = SweepConfig()
    plugins: OneOrMore[str] = []
    """Python files that add layers, tasks, input kinds or readers. A checkpoint does not keep them."""
