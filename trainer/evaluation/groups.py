"""Scores for each value of a column, from one pass of the network."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from layers.errors import InputError
from trainer.data.codes import codes_of, sort_labels
from trainer.evaluation.scoring import Evaluation
from trainer.readers.in_memory import Readable
from trainer.readers.tables.cells.columns import as_text
from trainer.readers.tables.source_columns import SourceColumns
from trainer.scores.bootstrap import COUNTS_HELD
from trainer.scores.metrics import Scores

if TYPE_CHECKING:
    from trainer.inference.model import Model

MOST_GROUPS = 1000
BLANK = "(blank)"


class GroupScores(NamedTuple):
    samples: int
    scores: Scores


def score_groups(
    column: str, model: "Model", source: Readable | None, evaluation: Evaluation
) -> dict[str, GroupScores]:
    """Score a model on each group of rows that share a value of `column`. Undefined metrics are left out.

    A group is a weighting of the samples, as a resample is, so the network need not run again.
    """
    split = evaluation.split
    if split.samples.table is None:
        raise InputError("running text has no columns", fix="leave it out", place="--by")
    rows = split.samples.table.take(split.rows)
    if column in rows.frame:  # a sample may have no row in the file, as a step without sales has none
        cells = rows.frame[column]
    else:
        (cells,) = SourceColumns(model.scored_source(source), [column], model.config.data).take(rows)
    cells = as_text(cells).fill_null(BLANK)
    names = sort_labels(cells.unique())
    if len(names) > MOST_GROUPS:
        problem = f"`{column}` has {len(names):,} values, and the limit is {MOST_GROUPS:,}"
        raise InputError(problem, fix="use a column with fewer, such as bands of this one", place="--by")
    codes, groups = codes_of(cells, names), {}
    passes = min(math.ceil(len(codes) * len(names) / COUNTS_HELD), len(names))
    for part in np.array_split(np.arange(len(names)), passes):
        # The spare column marks these as resamples, which users' metrics cannot score.
        members = (codes[:, None] == np.r_[part, -1]).astype(float)
        draws = {target: result.score_resamples(members) for target, result in evaluation.results.items()}
        for at, code in enumerate(part):
            scores = {
                target: {metric: float(each[at]) for metric, each in own.items() if math.isfinite(each[at])}
                for target, own in draws.items()
            }
            groups[names[code]] = GroupScores(int(members[:, at].sum()), scores)
    return groups


def groups_to_json(column: str, overall: Scores, groups: Mapping[str, GroupScores]) -> dict[str, Any]:
    by_value = {name: {"rows": each.samples, "metrics": each.scores} for name, each in groups.items()}
    return {"by": column, "metrics": overall, "groups": by_value}
