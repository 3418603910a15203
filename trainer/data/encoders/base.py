"""What every encoder of an input offers."""

from abc import abstractmethod

from layers.kinds.boundary.spec import Input
from layers.options import Options
from trainer.data.rows import Field, Rows
from trainer.data.tally import Tally


class InputEncoder(Options):
    """Makes one input of the network from some fields."""

    name: str

    @abstractmethod
    def signature(self) -> Input: ...

    @abstractmethod
    def encode(self, rows: Rows, tally: Tally) -> Field: ...

    @abstractmethod
    def treatments(self) -> dict[str, str]:
        """For each field that this reads, a few words on what it is taken for."""
