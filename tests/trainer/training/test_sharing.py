import numpy as np
import onnx
import polars as pl
import pytest
import torch

import stackfit as front_door
from layers.errors import InputError
from trainer.config.composition import compose
from trainer.job.preparation import prepare

SIAMESE = """\
data:
  train: pairs.csv
  target: same
  types: {first: text, second: text}
network:
  layers:
    - type: block
      name: left
      from: first
      layers: [{type: embedding, size: 7}, {type: conv1d, filters: 9}, batch_norm, relu, global_pool]
    - {type: shared, name: right, layer: left, from: second}
    - {type: subtract, from: [left, right]}
    - abs
    - head
train: {epochs: 2, batch_size: 16, accelerator: cpu}
"""
APART = "network.layers.right={type:block,name:right,from:second,layers:[embedding,{type:dense,units:9},global_pool]}"


@pytest.fixture
def siamese(put):
    """Each field has a word of its own, so that their vocabularies are equally long but differ."""
    random = np.random.default_rng(0)
    first, second = (random.choice(["red", "green", "blue"], 60) for _ in range(2))
    pairs = {
        "first": [f"a {word} car" for word in first],
        "second": [f"a {word} van" for word in second],
        "same": np.where(first == second, "yes", "no"),
    }
    put("pairs.csv", pl.DataFrame(pairs))
    return put("run.yaml", SIAMESE)


def vocabularies(job):
    return [sorted(encoder.vocabulary) for encoder in job.dataset.encoding.inputs]


def test_fields_share_a_vocabulary_only_if_they_share_an_embedding(siamese):
    both = ["a", "blue", "car", "green", "red", "van"]
    assert vocabularies(prepare(compose(siamese, []))) == [both, both]
    assert [len(each) for each in vocabularies(prepare(compose(siamese, [APART])))] == [5, 5]


def test_the_checkpoint_and_the_export_hold_shared_weights_once(siamese, stackfit):
    stackfit("train", siamese, "--out", "run")
    stored = torch.load("run/best.ckpt", weights_only=True)["weights"]
    assert [name for name in stored if not name.startswith("head")] == [
        "left.0.embedding",
        "left.0.conv1d",
        "left.0.batch_norm",
    ]
    pairs = pl.DataFrame({"first": ["a red car", "van"], "second": ["van", "a red car"]})
    one_way, other_way = front_door.load("run").predict(pairs)["same_p_yes"]
    assert one_way == pytest.approx(other_way)

    stackfit("export", "run", "--out", "model.onnx")
    shapes = [tuple(tensor.dims) for tensor in onnx.load("model.onnx").graph.initializer]
    assert (shapes.count((7, 7)), shapes.count((9, 7, 3))) == (1, 1)
    stackfit("export", "run", "--int8", "--out", "small.onnx")
    stackfit("precompute", "run", "--data", "pairs.csv", "--out", "exact.ckpt")
    assert stackfit("train", siamese, "train.init_from=run", "--out", "tuned").says("4 layers start from")


def test_vocabularies_that_a_checkpoint_keeps_apart_cannot_share_an_embedding(siamese, stackfit):
    stackfit("train", siamese, APART, "train.epochs=1", "--out", "run")
    with pytest.raises(InputError, match="the checkpoint has a vocabulary for each"):
        prepare(compose(siamese, ["train.init_from=run"]))


def test_only_text_can_be_given_one_vocabulary(job):
    with pytest.raises(InputError, match="are not all inputs of text or tokens"):
        job("data.shared_vocabulary=[[x,z]]")


def test_a_reshape_on_a_shortcut_keeps_the_columns_in_the_order_of_the_file(job):
    block = "{type:block,layers:[relu],shortcut:[{type:reshape,shape:-1}]}"
    assert job(f"network.layers=[{block},head]").config.data.column_order == "file"
