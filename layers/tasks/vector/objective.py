from torch import Tensor

from layers.tasks.number.objective import RegressionObjective, compute_errors
from layers.tasks.vector.spec import VectorRegression


class VectorObjective(RegressionObjective[VectorRegression], of=VectorRegression):
    """Regression losses on a vector, in which a sample's loss is the mean over its numbers."""

    def losses(self, y: Tensor, target: Tensor) -> Tensor:
        return compute_errors(self.task.loss, y, self.standardize(target).to(y.dtype)).mean(1)

    def predict(self, y: Tensor) -> Tensor:
        return self.in_own_units(y)
