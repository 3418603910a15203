from layers.tasks.number.spec import Regression


class VectorRegression(Regression, name="vector"):
    """The task of predicting several numbers, each standardised by its own training mean and deviation."""

    noun = "a vector of numbers"
    other_type = None

    @property
    def width(self) -> int:
        (length,) = self.target.shape
        return length
