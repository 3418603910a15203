"""The part of the Lightning module that validates, tests and predicts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars
import pytorch_lightning as pl

from layers.runtime.feeding import Feed, Outputs
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.evaluation.own_metrics import load_own_metrics
from trainer.evaluation.scoring import Evaluation
from trainer.evaluation.tuning import tune
from trainer.inference.hardware import make_network
from trainer.inference.prediction_frames import make_prediction_table
from trainer.inference.predictor import Predictor
from trainer.job import build_graph
from trainer.scores.metrics import Scores
from trainer.storage.checkpoint import Snapshot
from trainer.tasks.monitor import Monitor
from trainer.training.averaging import MovingAverage
from trainer.training.datamodule import InferenceBatch
from trainer.training.progress import Progress


class InferringModule(pl.LightningModule):
    """A run's network under Lightning's validation, test and prediction loops. Its subclasses add training.

    With `train.ema`, these loops run on the moving average of the weights.
    """

    def __init__(self, config: RunConfig, encoding: Encoding, local_rank: int) -> None:
        super().__init__()
        self.config = config
        self.encoding = encoding
        self.network = make_network(build_graph(config, encoding), config.train, local_rank)
        self.progress = Progress()
        self.average: MovingAverage | None = None
        self.logs_epochs = True
        """Whether each epoch's figures go to the trainer's loggers, and not only to its callbacks."""
        # The user's code is found here, since later it may no longer be allowed.
        self.own_losses = self.network.own_losses
        self.own_metrics = load_own_metrics(config.train)
        self._evaluation: Evaluation | None = None
        self._predictor: Predictor | None = None

    def forward(self, inputs: Feed, lengths: Feed | None = None) -> Outputs:
        outputs: Outputs = self.network(inputs, lengths)
        return outputs

    def scored_weights(self) -> Snapshot:
        """The weights that validation scores: the moving average with `train.ema`, or else the trained ones."""
        with self._using_average():
            return self.network.snapshot()

    @contextmanager
    def _using_average(self) -> Iterator[None]:
        """Within the block, the network holds the moving average of its weights, if there is one."""
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()

    def _swap_average(self) -> None:
        if self.average is not None and self.progress.step:
            self.average.swap()

    def on_validation_epoch_start(self) -> None:
        self._swap_average()

    def validation_step(self, batch: InferenceBatch, batch_idx: int = 0) -> None:
        if self._evaluation is None and self._validates_an_epoch:
            tune(self.network, batch.split, self.config.train.tuned)
        self._score(batch)

    def on_validation_epoch_end(self) -> None:
        self._close_evaluation("validation")

    @property
    def _validates_an_epoch(self) -> bool:
        """False in Lightning's sanity check, and in a `Trainer.validate` outside a fit."""
        return self.trainer.state.fn == "fit" and not self.trainer.sanity_checking

    def on_test_epoch_start(self) -> None:
        self._swap_average()

    def test_step(self, batch: InferenceBatch, batch_idx: int = 0) -> None:
        self._score(batch)

    def on_test_epoch_end(self) -> None:
        self._close_evaluation("test")

    def on_predict_epoch_start(self) -> None:
        self._swap_average()
        self._predictor = None

    def predict_step(self, batch: InferenceBatch, batch_idx: int = 0) -> polars.DataFrame:
        """The columns that `stackfit predict` writes, without the id."""
        if self._predictor is None:
            self._predictor = Predictor(self.network, batch.split)
        chunk = self._predictor.run([batch.batch], batch.samples)
        return make_prediction_table(self._predictor, chunk, self.encoding.types)

    def on_predict_epoch_end(self) -> None:
        self._swap_average()
        self._predictor = None

    def _score(self, batch: InferenceBatch) -> None:
        if self._evaluation is None:
            self._evaluation = Evaluation(Predictor(self.network, batch.split), own=self.own_metrics)
        self._evaluation.add(
            self._evaluation.predictor.run([batch.batch], batch.samples, must_be_finite=True)
        )

    def _close_evaluation(self, split: str) -> Scores:
        """End a pass over the split: put the trained weights back, log the scores, and give them."""
        self._swap_average()
        scores = self._evaluation.scores if self._evaluation else {}
        self._evaluation = None
        if self.automatic_optimization:
            self._log_figures(self._name_figures(split, scores))
        return scores

    def _name_figures(self, split: str, scores: Scores) -> dict[str, float]:
        """The scores as callbacks monitor them: `SPLIT/METRIC` over all targets, and `SPLIT/TARGET/METRIC`."""
        pairs = [(target, metric) for target, metrics in scores.items() for metric in metrics]
        monitors = {f"{split}/{metric}": Monitor(metric) for _, metric in pairs}
        for target, metric in pairs:
            monitors[f"{split}/{target}/{metric}"] = Monitor(f"{target}.{metric}")
        return {key: monitor.compute(scores, self.network.graph) for key, monitor in monitors.items()}

    def _log_figures(self, figures: Mapping[str, float]) -> None:
        """Log metrics whose values are the same in every process.

        Nothing is logged when a whole epoch runs in one Lightning step, since no callback would read the values then.
        """
        if self.automatic_optimization:
            self.log_dict(
                figures, batch_size=1, logger=self.logs_epochs, sync_dist=self.trainer.world_size > 1
            )
