"""This process's place among those that share a run. It is read from the environment, without torch."""

import os
from dataclasses import dataclass
from typing import Self

from layers.errors import InputError
from trainer.config.run import TrainConfig


@dataclass(frozen=True)
class Ranks:
    """This process's rank, the number of processes on each node, and the number of nodes."""

    rank: int = 0
    per_node: int = 1
    nodes: int = 1
    launcher: str | None = None
    """The program that has started this node's other processes, or `None` if this process must start them."""

    @property
    def world_size(self) -> int:
        return self.per_node * self.nodes

    @property
    def local(self) -> int:
        return self.rank % self.per_node

    @property
    def leads(self) -> bool:
        """Whether this process is the leader, which alone prints and writes files."""
        return self.rank == 0

    @classmethod
    def detect(cls, train: TrainConfig) -> Self:
        """Read the ranks from the variables that torchrun or Slurm set, or else from `train`."""
        environ, wanted = os.environ, train.devices * train.num_nodes
        if "TORCHELASTIC_RUN_ID" in environ:
            count, per_node = int(environ["WORLD_SIZE"]), int(environ["LOCAL_WORLD_SIZE"])
            if wanted not in (1, count):
                problem = f"torchrun started {count} processes, but `devices` times `num_nodes` is {wanted}"
                raise InputError(problem, fix="make them equal, or leave both out", key=("train", "devices"))
            return cls(int(environ["RANK"]), per_node, count // per_node, "torchrun")
        if wanted > 1 and environ.get("SLURM_STEP_NUM_TASKS") == str(wanted):
            return cls(int(environ["SLURM_PROCID"]), train.devices, train.num_nodes, "slurm")
        if wanted > 1 and (tasks := int(environ.get("SLURM_STEP_NUM_TASKS", 1))) not in (1, train.num_nodes):
            problem = f"srun started {tasks} tasks, but `devices` times `num_nodes` is {wanted}"
            raise InputError(problem, fix="make them equal", key=("train", "devices"))
        if train.num_nodes == 1:
            return cls(0, train.devices)
        if not {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"} <= environ.keys():
            fix = (
                "start each node with torchrun or srun, or set NODE_RANK, MASTER_ADDR and MASTER_PORT on each"
            )
            raise InputError("nothing tells this node of the others", fix=fix, key=("train", "num_nodes"))
        return cls(int(environ["NODE_RANK"]) * train.devices, train.devices, train.num_nodes)
