from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import stackfit as api
from layers.errors import InputError
from layers.user_code.permission import allowing
from trainer.config.composition import compose
from trainer.job.preparation import prepare

CODE = """
import numpy as np, PIL.Image, torch

class Samples(torch.utils.data.Dataset):
    def __init__(self, count, fails_at=None):
        self.count, self.fails_at = count, fails_at
    def __len__(self):
        return self.count
    def __getitem__(self, index):
        if index == self.fails_at:
            raise KeyError("lost scan")
        return {
            "image": PIL.Image.new("RGB" if index % 3 else "L", (8 + index % 2, 8), index),
            "vector": torch.tensor([index / 7, index % 2]),
            "signal": np.linspace(0, index, 2 + index % 3),
            "words": ["a", "b", "c"][: 1 + index % 3],
            "size": index * 0.37,
            "label": torch.tensor(index % 2),
        }

class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        buffer = torch.zeros(2)
        for index in range(30):
            yield {"vector": buffer.fill_(index), "label": "ab"[index % 2]}

def pairs():
    return [(1, 2)]
"""
RUN_FILE = """\
data:
  train: {_target_: scans.Samples, count: 24}
  test: {_target_: scans.Samples, count: 6}
  target: label
train: {epochs: 1, accelerator: cpu}
"""


@pytest.fixture(autouse=True)
def files(put):
    put("project/scans.py", CODE)
    put("project/run.yaml", RUN_FILE)


def test_only_reading_it_again_needs_permission(stackfit):
    stackfit("train", "project/run.yaml", "--out", "run")
    for command in (["evaluate", "run"], ["resume", "run", "train.epochs=2"]):
        assert stackfit(*command, status=2).says("--allow scans")
        stackfit(*command, "--allow", "scans")
    model = api.load("run")
    record = {
        "image": PIL.Image.new("L", (20, 30)),
        "vector": [0.5, 1],
        "signal": torch.ones(5),
        "words": ["a"],
        "size": 1,
    }
    assert model.predict(record)["label"] in (0, 1)
    assert [len(each) for each in model.embed([record], "signal")] == [5]
    with pytest.raises(InputError, match="allow"):
        model.evaluate()
    assert api.load("run", allow=["scans"]).evaluate()


def test_an_iterable_one_may_reuse_its_buffer():
    with allowing():
        overrides = ["data.train={_target_:scans.Stream}", "data.test=null"]
        job = prepare(compose(Path("project/run.yaml"), overrides))
    np.testing.assert_array_equal(job.dataset.splits["train"].samples.inputs["vector"][:, 0], range(30))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count: 24", "cuont: 24", r"run.yaml:2: .*takes no `cuont`"),
        ("Samples, count: 24", "Sample", r"run.yaml:2: .*\n.*did you mean `Samples`"),
        ("scans.Samples, count: 24", "scans", r"run.yaml:2: .*no dotted name"),
        ("Samples, count: 24", "pairs", r"run.yaml:2: .*is a tuple"),
        ("count: 6", "count: 0", r"run.yaml:3: there are no samples"),
        ("count: 6", "count: 6, fails_at: 2", r"(?s)run.yaml:3: `data.test`.*scans.py\", line 11.*lost scan"),
    ],
)
def test_mistakes_have_a_file_and_a_line(stackfit, put, old, new, message):
    put("project/run.yaml", RUN_FILE.replace(old, new))
    outcome = stackfit("check", "project/run.yaml", status=2)
    assert outcome.says(message), outcome.err
