import polars as pl
import torch

NETWORK = "network.layers=[{type:block,name:body,layers:[{type:dense,units:8},batch_norm,relu]},head]"


def same(one, other):
    return all(torch.equal(one[name], other[name]) for name in one)


def tune(stackfit, first, *overrides):
    outcome = stackfit(
        "train",
        "data.train=new.csv",
        f"train.init_from={first.folder}",
        "train.epochs=1",
        *overrides,
        "--out",
        "tuned",
    )
    return outcome, torch.load("tuned/last.ckpt", weights_only=True)


def test_a_frozen_block_and_the_encoders_stay_while_a_head_for_other_classes_restarts(
    fit, stackfit, put, sample
):
    first = fit(NETWORK)
    put(
        "new.csv",
        sample(seed=1, targets=["grade"]).with_columns(pl.col("x") * 3, region=pl.lit("west"), extra=1.5),
    )
    outcome, tuned = tune(stackfit, first, "data.target=grade", "network.layers.body.frozen=true")
    before = first.weights("best")
    for layer in ("numbers.scaled", "body.0.dense", "body.0.batch_norm"):
        assert same(before[layer], tuned["weights"][layer])
    assert tuned["encoding"]["inputs"] == first.stored()["encoding"]["inputs"]
    assert tuned["weights"]["head"]["weight"].shape == (3, 8)
    assert outcome.says("`head` starts afresh: its labels differ")
    assert outcome.says("the checkpoint does not read it +extra")


def test_a_head_is_kept_only_for_the_very_same_labels(fit, stackfit, put, sample):
    first = fit(NETWORK)
    put("new.csv", sample(seed=1))
    _, tuned = tune(stackfit, first, "data.target=label", "optimizer.lr=0")
    assert same(first.weights("best")["head"], tuned["weights"]["head"])

    put("new.csv", sample(seed=1).with_columns(pl.col("label").replace({"yes": "cat", "no": "dog"})))
    again = fit(
        f"train.init_from={first.folder}", "data.train=new.csv", NETWORK, "optimizer.lr=0", "train.seed=1"
    )
    assert not torch.equal(first.weights("best")["head"]["weight"], again.weights()["head"]["weight"])


def test_layers_that_do_not_match_are_named(fit):
    second = fit(f"train.init_from={fit(NETWORK).folder}")
    assert "`hidden` starts afresh: it is not in the checkpoint" in second.printed
    assert "no place for the checkpoint's `body.0.dense`, `body.0.batch_norm`" in second.printed


def test_a_column_that_the_checkpoint_needs_must_be_there(fit, stackfit, put, sample):
    first = fit()
    put("new.csv", sample().drop("z"))
    outcome = stackfit(
        "check", "data.train=new.csv", "data.target=label", f"train.init_from={first.folder}", status=2
    )
    assert outcome.says("no column `z`")


def test_a_fine_tuning_run_resumes_without_the_checkpoint_it_began_from(fit, stackfit):
    first = fit()
    second = fit(f"train.init_from={first.folder}")
    (first.folder / "best.ckpt").unlink()
    stackfit("resume", second.folder, "train.epochs=3")
    assert len(second.history) == 3


def test_codes_are_matched_however_the_new_file_spells_them(fit, stackfit, put, sample):
    put("train.csv", sample().with_columns(pl.col("region").replace({"north": "1", "south": "2"})))
    first = fit("data.types={region:category}")
    put("new.csv", sample(seed=1).with_columns(pl.col("region").replace({"north": "1.0", "south": "2.0"})))
    outcome, tuned = tune(stackfit, first, "data.target=label")
    assert not outcome.says("not seen in training")
    assert tuned["encoding"]["types"]["region"] == first.stored()["encoding"]["types"]["region"]
    stackfit("resume", "tuned", "train.epochs=2")
