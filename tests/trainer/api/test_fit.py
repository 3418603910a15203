import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pytest
import torch

import stackfit as api
from layers.errors import InputError

QUICK = ["train.epochs=2", "train.accelerator=cpu"]


@pytest.fixture
def frame(sample, put):
    return sample().with_columns(pl.col("label") == "yes")


@pytest.fixture
def model(frame):
    return api.fit(frame, "label", overrides=QUICK)


def test_importing_loads_no_heavy_library():
    code = "import sys, stackfit; assert not {'torch', 'polars', 'sklearn', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_frame_gives_the_weights_of_the_command_line(fit, run_file, sample):
    model = api.fit(sample().to_pandas(), config=run_file)
    torch.testing.assert_close(model.network.snapshot(), fit().weights("best"), rtol=0, atol=0)


def test_without_out_nothing_is_left_and_the_model_works(frame, tmp_path, monkeypatch, capsys, stackfit):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model = api.fit(frame, "label", test=frame[:20], overrides=QUICK)
    assert [path for path in tmp_path.iterdir() if not path.name.startswith("torchinductor")] == []
    assert capsys.readouterr().out == ""
    assert model.evaluate() == model.evaluate(frame[:20])
    model.save("model.ckpt")
    for copy in (api.load("model.ckpt"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(frame).equals(model.predict(frame))
    assert stackfit("evaluate", "model.ckpt", status=2).says("frame in memory")


def test_columns_that_pandas_holds_as_objects_are_read(frame):
    table = frame.to_pandas().assign(
        mixed=[1, "two", None, 2.5] * 20,
        count=pd.array([1, None, 30, 4] * 20, "Int64"),
        month=pd.period_range("2020-01", periods=80, freq="M"),
        vector=list(np.random.default_rng(0).normal(size=(80, 3))),
    )
    model = api.fit(table, "label", overrides=QUICK, out="run")
    types = [model.encoding.types[name].type for name in ("mixed", "vector")]
    assert types == ["category", "vector"]
    assert model.evaluate(table) == model.evaluate("run/train.parquet")


def test_save_replaces_only_a_checkpoint(model, put):
    model.save("model.ckpt")
    model.save("model.ckpt")
    with pytest.raises(InputError, match="other than a checkpoint"):
        model.save(put("rows.csv", "a,b\n"))


def test_an_interrupted_fit_is_resumed_and_evaluated_by_the_command_line(frame, signal_at, stackfit):
    table = frame.to_pandas().assign(
        day=pd.date_range("2024-01-01", periods=80, tz="Europe/Paris"), size=pd.Categorical([1, 5] * 40)
    )
    whole = api.fit(table, "label", overrides=QUICK)
    assert [whole.encoding.types[name].type for name in ("day", "size")] == ["date", "category"]
    signal_at(3, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        api.fit(table, "label", overrides=QUICK, out="run")
    stackfit("resume", "run")
    stackfit("evaluate", "run")
    assert api.load("run").evaluate() == whole.evaluate()


def test_a_second_interrupt_spares_an_interactive_session(frame, monkeypatch):
    from trainer.training.saving import Saver

    monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    monkeypatch.setattr(Saver, "after_step", lambda *_: [signal.raise_signal(signal.SIGINT) for _ in "12"])
    with pytest.raises(KeyboardInterrupt):
        api.fit(frame, "label", overrides=QUICK)


def test_image_paths_in_a_frame_start_from_the_working_folder(put, stackfit):
    for index in range(12):
        PIL.Image.new("L", (8, 8), index * 20).save(f"{index}.png")
    frame = pl.DataFrame({"photo": [f"{index}.png" for index in range(12)], "y": ["a", "b"] * 6})
    api.fit(frame, "y", overrides=[*QUICK, "network.layers=[flatten,head]"], out="run")
    assert stackfit("evaluate", "run").says("accuracy")


def test_mistakes_name_the_frame_and_leave_nothing(frame):
    bad = frame.with_columns(pl.Series("x", ["1", "2", "many"] + ["3"] * 77))
    with pytest.raises(InputError, match=r"^test frame:3: "):
        api.fit(frame, "label", test=bad, out="run")
    with pytest.raises(InputError, match="did you mean `label`"):
        api.fit(frame, "lable", out="run")
    with pytest.raises(InputError, match="did you mean `epochs`"):
        api.fit(frame, "label", overrides=["train.epoch=1"])
    with pytest.raises(InputError, match="Classifier"):
        api.fit(np.zeros((9, 2)), "label")
    assert not Path("run").exists()


def test_records_give_what_a_frame_gives(model, frame):
    expected = model.predict(frame[:3]).to_dicts()
    assert model.predict(frame[:3].to_dicts()) == expected
    one = model.predict(frame.row(0, named=True))
    assert one == pytest.approx(expected[0], abs=1e-5)
    assert one["label"] is expected[0]["label"]
    assert model.predict({"x": np.float32(1), "z": None, "region": None}).keys() == one.keys()
    with pytest.raises(InputError, match="`z`"):
        model.predict({"x": 1, "region": "north"})


def test_embed_gives_a_layers_own_output(frame, run_file):
    layers = "network.layers=[{type:dense,name:first,units:3},dropout,{type:dense,name:hidden,units:4},batch_norm,head]"
    model = api.fit(frame, config=run_file, overrides=[layers])
    weights = {name: tensor.detach().numpy() for name, tensor in model.network.weights("hidden").items()}
    expected = model.embed(frame, "first") @ weights["weight"].T + weights["bias"]
    np.testing.assert_allclose(model.embed(frame, "hidden"), expected, atol=1e-5)
    with pytest.raises(InputError, match="did you mean `hidden`"):
        model.embed(frame, "hiden")


def test_embed_finds_a_layer_within_the_default_network(model, frame):
    assert model.embed(frame, "hidden").shape == (80, 4 * 128)


def test_a_ragged_layer_gives_an_array_for_each_sample(put):
    frame = pl.DataFrame({"words": [["a", "b", "c"], ["b"]] * 10, "y": ["p", "q"] * 10})
    layers = "network.layers=[{type:embedding,name:vectors,size:5},global_pool,head]"
    model = api.fit(frame, "y", overrides=[*QUICK, layers, "data.split=random"])
    long, short = model.embed(frame[:2], "vectors")
    assert long.shape == (3, 5)
    np.testing.assert_array_equal(short, long[1:2])
