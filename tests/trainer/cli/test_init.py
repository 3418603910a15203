import pytest


@pytest.mark.parametrize("column", ["no", "färg (g): #1", "${x}"])
def test_the_printed_run_file_describes_the_default_run(stackfit, put, sample, column):
    data = put("my data, é=1.csv", sample().rename({"x": column}))
    put("run.yaml", stackfit("init", data, "--target", "label").out)
    spelt_out = stackfit("check", "run.yaml", "--json").json
    assert spelt_out == stackfit("check", f"data.train={data}", "data.target=label", "--json").json


@pytest.mark.parametrize("target", ["1.50", "a, b"])
def test_any_column_can_be_the_target(stackfit, put, sample, target):
    put(
        "run.yaml", stackfit("init", put("t.csv", sample().rename({"label": target})), "--target", target).out
    )
    assert stackfit("check", "run.yaml", "--json").json["fields"][target].startswith("target")


def test_the_printed_run_file_keeps_the_overrides(stackfit, put, sample):
    overrides = [
        "optimizer=sgd",
        "optimizer.momentum=0.5",
        "train.clip_norm=2.5",
        "network.layers.hidden.units=13",
    ]
    put("run.yaml", stackfit("init", put("t.csv", sample()), "--target", "label", *overrides).out)
    printed = stackfit("check", "run.yaml", "--cfg", "job").out
    assert [text for text in ("momentum: 0.5", "clip_norm: 2.5", "units: 13") if text not in printed] == []


def test_without_a_target_the_remedy_names_the_option(stackfit, put, sample):
    data = put("t.csv", sample())
    assert stackfit("init", data, status=2).says("--target")
