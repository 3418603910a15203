"""A stored model, scored on a file or on the rows that its run held out."""

from dataclasses import dataclass
from pathlib import Path

from trainer.config.run import RunConfig
from trainer.config.sources import AnySource, list_source_names
from trainer.data.tally import Tally
from trainer.evaluation.comparison import ComparedModel
from trainer.evaluation.scoring import Evaluation
from trainer.inference.model import Model, require_code_for_scoring
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.folders import checkpoint_path


@dataclass(frozen=True)
class ModelEvaluation:
    """A stored model with its scores on `source`, or on its run's held-out rows if `source` is `None`."""

    path: Path
    model: Model
    source: AnySource | None
    evaluation: Evaluation
    notes: list[str]

    @property
    def epoch(self) -> int:
        return self.model.checkpoint.epoch

    @property
    def data(self) -> str:
        """The name of the scored rows: `test`, `validation`, or the name of the file that was given."""
        if self.source is None:
            return "test" if self.model.config.data.test else "validation"
        return ", ".join(Path(name).name for name in list_source_names(self.source))

    @property
    def rows_text(self) -> str:
        count, noun = f"{len(self.evaluation.split):,}", self.evaluation.predictor.sampler.noun
        return f"{count} {self.data} {noun}" if self.source is None else f"{count} {noun} of {self.data}"

    def for_comparison(self) -> ComparedModel:
        """Prepare the scores for a comparison with other models.

        Models may encode the same row differently, so rows are identified by their source, row number and weight.
        """
        source = self.model.scored_source(self.source)
        evaluation, split = self.evaluation, self.evaluation.split
        weights = None if split.samples.weights is None else split.samples.weights.tobytes()
        rows = str(source), split.samples.count, split.rows.tobytes(), weights
        return ComparedModel(
            str(self.path),
            evaluation.results,
            evaluation.baseline,
            self.rows_text,
            rows,
            len(self.model.members),
        )


def evaluate_stored(
    path: Path, config: RunConfig, source: AnySource | None, beam: int = 1
) -> ModelEvaluation:
    require_code_for_scoring(config)  # all of it is named at once, before the network stops at its first part
    model, tally = Model(Checkpoint.read(checkpoint_path(path)), config).with_beam(beam), Tally()
    split = model.read_labelled_split(source, tally)
    return ModelEvaluation(path, model, source, model.evaluation(split, "report"), tally.notes())
