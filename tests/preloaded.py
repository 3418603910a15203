"""What the server of `tests.forking` imports, once, for all the processes that it forks.

Importing must compute nothing with polars: that would start its pool of threads, which does not survive a fork.
"""

import gc
import importlib

from trainer.cli.main import COLLECT_AFTER
from trainer.training.imports import import_torchmetrics

MODULES = (
    "sklearn.calibration",
    "torch._dynamo",
    "trainer.report.model",
    "trainer.sweeps.record",
    "trainer.training.launch",
    "trainer.training.run",
)

gc.set_threshold(COLLECT_AFTER)
import_torchmetrics()
for module in MODULES:
    importlib.import_module(module)
gc.freeze()
