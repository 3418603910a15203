"""A stored model, scored on a file or on the rows that its run held out."""

from dataclasses import dataclass
from pathlib import Path

from trainer.config.run import RunConfig
from trainer.config.sources import AnySource, source_names
from trainer.data.tally import Tally
from trainer.evaluation.assessment import Assessment
from trainer.evaluation.model import Model
from trainer.scores.comparison import Entrant
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.folders import checkpoint_path


@dataclass(frozen=True)
class Examination:
    path: Path
    model: Model
    source: AnySource | None
    assessment: Assessment
    notes: list[str]

    @property
    def epoch(self) -> int:
        return self.model.checkpoint.epoch

    @property
    def data(self) -> str:
        """`test`, `validation`, or the name of the file that was given."""
        if self.source is None:
            return "test" if self.model.config.data.test else "validation"
        return ", ".join(Path(name).name for name in source_names(self.source))

    @property
    def rows_text(self) -> str:
        count = f"{len(self.assessment.split):,}"
        return f"{count} {self.data} rows" if self.source is None else f"{count} rows of {self.data}"

    def entrant(self) -> Entrant:
        """Models may encode a row differently, so rows are known by their source and their place in it."""
        sources, assessment = self.model.config.data.sources(), self.assessment
        source = self.source or sources.get(self.data) or sources["train"]
        rows = str(source), assessment.split.samples.count, assessment.split.rows.tobytes()
        return Entrant(str(self.path), assessment.scores, assessment.outcomes, self.rows_text, rows)


def examine(path: Path, config: RunConfig, source: AnySource | None) -> Examination:
    model, tally = Model(Checkpoint.read(checkpoint_path(path)), config), Tally()
    split = model.labelled_split(source, tally)
    return Examination(path, model, source, Assessment.of(model.network, split), tally.notes())
