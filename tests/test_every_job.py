"""What holds for every task, input kind and sampler, with default settings.

Each property runs on each row of `SMALL_JOBS`. A new task, input kind or sampler fails the first test until it has one.
"""

import base64
import hashlib
import json
import shutil
import subprocess
from contextlib import chdir
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image
from polars.testing import assert_frame_equal
from rapidfuzz.distance import Levenshtein
from sklearn.metrics import jaccard_score

import stackfit as api
from layers.kinds.boundary.spec import scored_layers
from layers.tasks.base import TASKS
from tests import published
from tests.small_jobs import SMALL_JOBS, SmallJob
from trainer.cli.main import main
from trainer.config.composition import compose
from trainer.data.rows import values_of
from trainer.data.tally import Tally
from trainer.dataset.sampler import SAMPLERS, sampler_for
from trainer.inference.model import Model
from trainer.inputs.base import INPUT_KINDS
from trainer.job.ensembles import can_be_ensemble
from trainer.job.preparation import prepare
from trainer.serving.app import create_app
from trainer.serving.service import Service
from trainer.tasks.evaluator_abilities import select_single_answers

SAMPLES = 60
ARRANGING = ("id", "step", "day")
"""The columns that say which sample and step a row is."""
HELD_IN_MEMORY = ("forecast", "sequence", "next_token")
"""The settings of the jobs whose tables are always read whole."""
every_job = pytest.mark.parametrize("name", SMALL_JOBS)


@dataclass
class Project:
    """A folder with a job's `train.parquet` and `run.yaml`."""

    job: SmallJob
    folder: Path

    @classmethod
    def write(cls, job, table, **data):
        """In the working folder."""
        table.write_parquet("train.parquet")
        run = {"data": {"train": "train.parquet"} | job.data | data, "train": {"accelerator": "cpu"}}
        if job.published:
            getattr(published, job.published)(Path("model"))
            whole = [{"type": "pretrained_forecast", "model": "model"}]
            encoder = [{"type": "pretrained", "model": "model"}, "batch_norm", "head"]
            run["network"] = {"layers": whole if "forecast" in job.data else encoder}
        Path("run.yaml").write_text(json.dumps(run))
        return cls(job, Path.cwd())

    def train(self, out, *overrides):
        assert main(["train", "run.yaml", *self.job.overrides, *overrides, "--out", out]) == 0
        return api.load(out)

    def prepare(self, table, *overrides):
        table.write_parquet("other.parquet")
        return prepare(
            compose(Path("run.yaml"), [*self.job.overrides, *overrides, "data.train=other.parquet"])
        )


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *identity, *words], capture_output=True, text=True, check=True
    ).stdout.strip()


@pytest.fixture(scope="module")
def projects(tmp_path_factory):
    """Each job is trained once, in a repository, and has further samples in `new.parquet`."""
    made = {}

    def project_of(name):
        if name not in made:
            with chdir(tmp_path_factory.mktemp(name)):
                project = Project.write(SMALL_JOBS[name], SMALL_JOBS[name].table(SAMPLES))
                project.job.table(12, seed=1).write_parquet("new.parquet")
                git("init")
                git("commit", "--allow-empty", "--message", "Begin")
                project.train("runs/first", "train.max_steps=40")
                made[name] = project
        return made[name]

    return project_of


@pytest.fixture
def project(stackfit, projects, name):
    """A copy of the job's project, as the working folder."""
    original = projects(name)
    shutil.copytree(original.folder, ".", dirs_exist_ok=True)
    return original


@pytest.fixture
def model(project):
    return api.load("runs/first")


def task_of(model):
    (layer,) = scored_layers(model.network.graph).values()
    return layer.task


def comparable(answers):
    """With the pixels of each predicted file, whether it comes as a path, as bytes or in base64."""
    if "y" not in answers or answers["y"].dtype not in (pl.Binary, pl.String):
        return answers
    if answers["y"].dtype == pl.String and answers["y"].str.ends_with(".png").all():
        answers = answers.with_columns(y=pl.Series([Path(path).read_bytes() for path in answers["y"]]))
    return answers.with_columns(pl.col(pl.Binary).bin.encode("base64"))


def assert_same(found, expected):
    found, expected = (
        comparable(each).with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.Date).cast(pl.String))
        for each in (found, expected)
    )
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-4, abs_tol=1e-5)


def samples_of(table):
    """The rows of each sample."""
    return table.partition_by("id", maintain_order=True) if "id" in table else list(table.iter_slices(1))


def serve(model, table):
    files = [name for name, kind in model.encoding.types.items() if kind.type in ("image", "audio")]
    records = [
        row | {name: base64.b64encode(Path(row[name]).read_bytes()).decode() for name in files}
        for row in table.to_dicts()
    ]
    with TestClient(create_app(Service(model), 1 << 24)) as client:
        response = client.post("/predict", json=records)
    assert response.status_code == 200, response.text
    return pl.DataFrame(response.json())


def test_every_task_input_kind_and_sampler_has_a_job(stackfit):
    used = set()
    for name, job in SMALL_JOBS.items():
        Path(name).mkdir()
        with chdir(name):
            table = job.table(SAMPLES)
            prepared = Project.write(job, table).prepare(table)
        encoding = prepared.dataset.encoding
        used |= {type(task_layer.task) for task_layer in scored_layers(prepared.graph).values()}
        used |= {*map(type, encoding.inputs), SAMPLERS.called(encoding.sampler)}
    registries = (TASKS, INPUT_KINDS, SAMPLERS)
    assert used == {
        each for registry in registries for each in registry.values() if registry.is_built_in(each)
    }


# One answer


@every_job
def test_the_command_python_and_the_server_give_one_answer(stackfit, model):
    new = pl.read_parquet("new.parquet")
    stackfit("predict", "runs/first", "new.parquet", "--out", "found.parquet")
    assert_same(model.predict(new), pl.read_parquet("found.parquet"))
    assert_same(serve(model, new), pl.read_parquet("found.parquet"))


@every_job
@pytest.mark.parametrize("suffix", ["onnx", pytest.param("pt2", marks=pytest.mark.slow)])
def test_an_export_gives_the_answers_of_predict(stackfit, project, suffix):
    command = "export", "runs/first", "--data", "new.parquet", "--out", f"model.{suffix}"
    if not project.job.is_exported:
        assert stackfit(*command, status=2).says("no exported model can hold")
        return
    exported = stackfit(*command)
    assert float(exported.says(r"real rows, .* differs from `predict` by at most (\S+)\.\n")[1]) <= 1e-4


def rescore_rows(formula):
    def rescore(predict):
        return "new.parquet", formula(predict("new.parquet"), pl.read_parquet("new.parquet"))

    return rescore


def class_scores(found, truth):
    truth = truth.unique("id", maintain_order=True)
    answers, actual = (
        each["y"].explode() if each["y"].dtype == pl.List else each["y"] for each in (found, truth)
    )
    return {"accuracy": (answers == actual).mean()}


def label_scores(found, truth):
    return {"accuracy": (found["y"].list.sort() == truth["y"].list.sort()).mean()}


def number_scores(found, truth):
    errors = np.array(found["y"].to_list()) - np.array(truth["y"].to_list())
    scores = {"rmse": np.sqrt(np.mean(errors**2)), "mae": np.abs(errors).mean()}
    if "y_q10" in found:
        scores["coverage"] = ((found["y_q10"] <= truth["y"]) & (truth["y"] <= found["y_q90"])).mean()
    return scores


def mask_scores(found, truth):
    answers, actual = (np.ravel([Image.open(path) for path in each["y"]]) for each in (found, truth))
    return {"iou": jaccard_score(actual, answers, average="macro"), "accuracy": np.mean(answers == actual)}


def sequence_scores(found, truth):
    edits = list(map(Levenshtein.distance, found["y"], truth["y"]))
    return {
        "error_rate": sum(edits) / truth["y"].str.len_chars().sum(),
        "accuracy": (found["y"] == truth["y"]).mean(),
    }


def rescore_forecasts(predict):
    """On one horizon, which continues each training series."""
    found = predict("train.parquet")
    truth = found.select("id", "day", y=200 + pl.int_range(pl.len()) * 1.5, visitors=100)
    truth.write_parquet("later.parquet")
    return "later.parquet", number_scores(found, truth)


def rescore_text(predict):
    """On the text that the model itself would write, so that `text_p` is the chance of each true token."""
    text, chances = "a", []
    for _ in range(4):
        pl.DataFrame({"text": [text]}).write_parquet("start.parquet")
        token, chance = predict("start.parquet").row(0)
        text, chances = text + token, [*chances, chance]
    Path("whole.txt").write_text(text)
    return "whole.txt", {"perplexity": np.exp(-np.log(chances).mean())}


RESCORERS = {
    "classes": rescore_rows(class_scores),
    "labels": rescore_rows(label_scores),
    "number": rescore_rows(number_scores),
    "quantiles": rescore_rows(number_scores),
    "tweedie": rescore_rows(number_scores),
    "forecast_tweedie": rescore_forecasts,
    "vector": rescore_rows(number_scores),
    "reconstruction": rescore_rows(lambda found, _: {"loss": found["reconstruction_error"].mean()}),
    "mask": rescore_rows(mask_scores),
    "forecast": rescore_forecasts,
    "forecast_quantiles": rescore_forecasts,
    "next_token": rescore_text,
    "sequence": rescore_rows(sequence_scores),
    "ctc": rescore_rows(sequence_scores),
}
"""By task: from a function that runs `predict` to a labelled file, and some scores on it from the predictions alone."""


@every_job
def test_the_files_of_predict_score_as_evaluate_says(stackfit, model):
    def predict(source):
        stackfit("predict", "runs/first", source, "--out", "found.parquet")
        return pl.read_parquet("found.parquet")

    labelled, expected = RESCORERS[task_of(model).name](predict)
    (scores,) = stackfit("evaluate", "runs/first", "--data", labelled, "--json").json.values()
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected, rel=1e-4)


# A sample stands alone


@every_job
def test_an_answer_does_not_depend_on_the_other_samples(model):
    samples = samples_of(pl.read_parquet("new.parquet"))
    alone = [model.predict(each) for each in samples]
    assert_same(model.predict(pl.concat(samples)), pl.concat(alone))
    backwards = model.predict(pl.concat(samples[::-1]))
    by_id = (
        (lambda answers: answers.sort("id", maintain_order=True)) if "id" in backwards else lambda same: same
    )
    assert_same(by_id(backwards), by_id(pl.concat(alone[::-1])))
    assert_same(serve(model, samples[-1]), alone[-1])


# Spelling and order do not matter


@every_job
def test_the_spelling_of_a_path_does_not_matter(stackfit, project):
    Path("link").symlink_to(".")
    spellings = [
        "train.parquet",
        Path("train.parquet").absolute(),
        "runs/../train.parquet",
        "link/train.parquet",
    ]
    first, *others = (stackfit("evaluate", "runs/first", "--data", each, "--json").json for each in spellings)
    assert others == [first] * len(others)


@every_job
def test_the_order_of_averaged_models_does_not_matter(project, capsys):
    project.train("runs/second", "train.max_steps=2", "train.seed=1")
    outcomes = []
    for order in (("runs/first", "runs/second"), ("runs/second", "runs/first")):
        capsys.readouterr()
        status = main(["predict", *order, "new.parquet", "--out", "found.parquet"])
        outcomes.append(
            capsys.readouterr().err if status else comparable(pl.read_parquet("found.parquet")).rows()
        )
    assert outcomes[0] == outcomes[1]
    assert isinstance(outcomes[0], list) or "cannot be averaged" in outcomes[0]


@every_job
def test_the_order_of_columns_does_not_matter(project, model):
    table, new = pl.read_parquet("train.parquet"), pl.read_parquet("new.parquet")
    assert project.prepare(table[:, ::-1]).dataset.digest == model.checkpoint.data_digest
    assert_same(model.predict(new[:, ::-1]), model.predict(new))


@every_job
def test_sorting_the_rows_changes_no_role(project, model):
    def roles(encoding):
        inputs = {field: each.kind for each in encoding.inputs for field in each.treatments()}
        return inputs, [each.kind for each in encoding.targets], set(encoding.left_out)

    table = pl.read_parquet("train.parquet")
    for column in [each.name for each in table if not each.dtype.is_nested()][-4:]:
        for descending in (False, True):
            in_order = table.sort(column, descending=descending)
            assert roles(project.prepare(in_order).dataset.encoding) == roles(model.encoding), column


# A table may be larger than memory


@pytest.mark.parametrize(
    "name", [name for name, job in SMALL_JOBS.items() if job.data.keys().isdisjoint(HELD_IN_MEMORY)]
)
def test_the_cache_holds_the_rows_of_a_large_table_as_memory_would(stackfit, name):
    project = Project.write(SMALL_JOBS[name], SMALL_JOBS[name].table(150), cells_in_memory=1000)
    model = project.train("run", "train.max_steps=3")
    cached = model.reload_dataset().training
    assert len(cached) > 100
    in_memory = Model.open(Path("run"), ["data.cells_in_memory=null"]).read_labelled_split(
        "train.parquet", Tally()
    )
    rows = cached.samples.table.lines.to_numpy().astype(int) - 1
    found, expected = sampler_for(cached).take(cached.rows), sampler_for(in_memory).take(rows)
    for group in ("inputs", "targets"):
        for field, values in getattr(expected, group).items():
            np.testing.assert_array_equal(values_of(getattr(found, group)[field]), values_of(values))


# Noise does not score


def repeated(table, times):
    """Each sample again and again, under other ids, and with its files under other names."""

    def copy_of(number):
        for column in [
            each for each in table if each.dtype == pl.String and each.str.starts_with("files").all()
        ]:
            shutil.copytree(Path(column[0]).parent, f"files_{number}", dirs_exist_ok=True)
        moved = table.with_columns(pl.col(pl.String).str.replace(r"^files\d+", f"files_{number}"))
        return moved.with_columns(pl.col("^id$") + f"_{number}")

    samples = samples_of(pl.concat(copy_of(number) for number in range(times)))
    return pl.concat(samples[index] for index in np.random.default_rng(0).permutation(len(samples)))


def noise_project(job):
    return Project.write(job, repeated(job.table(SAMPLES, is_learnable=False), 5), validation=0.3)


def count_leaks(dataset):
    """How many validation samples have the very inputs of a training sample."""

    def inputs_of(split):
        sampler = sampler_for(split)
        samples = (sampler.take(sampler.indices[at : at + 1]) for at in range(len(sampler)))
        return [tuple(values_of(field).tobytes() for field in each.inputs.values()) for each in samples]

    learnt = set(inputs_of(dataset.splits["train"]))
    return sum(each in learnt for each in inputs_of(dataset.splits["validation"]))


@every_job
def test_noise_does_not_score_however_samples_repeat_or_overlap(stackfit, name):
    project = noise_project(SMALL_JOBS[name])
    assert count_leaks(project.prepare(pl.read_parquet("train.parquet")).dataset) == 0
    project.train("run", "train.max_steps=100")
    stored = json.loads(Path("run/metrics.json").read_text())
    (scores,), (baseline,) = stored["validation"].values(), stored["baseline"]["validation"].values()
    metric = "loss" if "loss" in baseline else "mae"
    assert scores[metric] > 0.8 * baseline[metric]


@pytest.mark.parametrize(
    ("name", "careless"), [("images", "type=random"), ("next_token", "keep_together=[]")]
)
def test_a_careless_split_would_be_caught(stackfit, name, careless):
    project = noise_project(SMALL_JOBS[name])
    assert (
        count_leaks(project.prepare(pl.read_parquet("train.parquet"), f"data.split.{careless}").dataset) > 10
    )


# Encoding erases nothing


@every_job
def test_inputs_that_plainly_differ_do_not_become_equal(stackfit, name):
    """With every other column as it was, the cells of one are put in reverse order."""
    job = SMALL_JOBS[name]
    table = job.table(SAMPLES, is_awkward=True)
    model = Project.write(job, table).train("run", "train.max_steps=20")
    if job.is_exported and not job.published:  # those take long, and are exported above
        stackfit("export", "run", "--out", "model.onnx")  # which compares its answers with those of `predict`
    before = comparable(model.predict(table)).rows()
    types = model.loader.record_layout(model.encoding).types
    read = [field for field, kind in types.items() if kind is not None and field not in ARRANGING]
    assert read
    for column in read[:4]:
        after = comparable(model.predict(table.with_columns(pl.col(column).reverse()))).rows()
        assert np.mean([one != other for one, other in zip(before, after, strict=True)]) > 0.4, column


# A run can be repeated


@every_job
def test_provenance_tells_how_to_repeat_a_run(project, model):
    stored = json.loads(Path("runs/first/provenance.json").read_text())
    assert stored["versions"]["torch"] == metadata.version("torch")
    assert stored["command"] == [
        "stackfit",
        "train",
        "run.yaml",
        *project.job.overrides,
        "train.max_steps=40",
        "--out",
        "runs/first",
    ]
    assert stored["git"]["commit"] == git("rev-parse", "HEAD")
    digest = hashlib.sha256(Path("train.parquet").read_bytes()).hexdigest()
    assert stored["data"] == {"train": [{"path": "../../train.parquet", "sha256": digest}]}
    assert len(stored["models"]) == bool(project.job.published)


@every_job
def test_a_moved_project_is_evaluated_resumed_and_repeated(stackfit, project, model):
    scores, hidden = (
        stackfit("evaluate", project.folder / "runs/first", "--json").json,
        Path(f"{project.folder}_"),
    )
    project.folder.rename(hidden)
    try:
        assert stackfit("evaluate", "runs/first", "--json").json == scores
        stackfit("train", "runs/first/config.yaml", "--out", "runs/again")
        stackfit("resume", "runs/first", "train.max_steps=41", "train.epochs=50")
    finally:
        hidden.rename(project.folder)
    torch.testing.assert_close(
        api.load("runs/again").checkpoint.weights, model.checkpoint.weights, rtol=0, atol=0
    )


@every_job
def test_an_explanation_adds_up_to_the_prediction_and_stands_alone_or_is_refused(stackfit, model):
    (evaluator,) = model.evaluators.values()
    if not select_single_answers([evaluator]):
        refusal = stackfit("explain", "runs/first", "new.parquet", "--out", "why.csv", status=2)
        assert refusal.says("needs one answer for each row")
        return
    table = pl.read_parquet("new.parquet")
    found = model.explain(table)
    total = found.select(pl.sum_horizontal("base", "^why_.*$")).to_series()
    assert total.to_numpy() == pytest.approx(found["prediction"].to_numpy(), rel=1e-9)
    numbers = model.predict(table).select(
        pl.concat_list(pl.selectors.float() | pl.selectors.list(pl.selectors.float()))
    )
    assert (
        np.isclose(np.array(numbers.to_series().to_list()), found[["prediction"]].to_numpy(), 1e-5)
        .any(1)
        .all()
    )
    assert_same(model.explain(samples_of(table)[-1]), found[-1])
    stackfit("explain", "runs/first", "new.parquet", "--rows", 1, "--out", "why.html")
    assert Path("why.html").read_text().count("<section>") == 1


@every_job
def test_data_like_the_training_data_has_not_drifted(stackfit, project, model):
    project.job.table(SAMPLES, seed=2).write_parquet("more.parquet")
    if model.encoding.sampler == "rows":
        found = stackfit("drift", "runs/first", "more.parquet", "--json", "--report", "drift.html").json
        assert found["columns"].keys() == set(model.encoding.input_fields)
    else:
        assert stackfit("drift", "runs/first", "more.parquet", status=2).says("stackfit evaluate")


@every_job
def test_the_final_model_of_folds_answers_alike_everywhere(stackfit, project, model, trials_in_process):
    words = ["train", "run.yaml", *project.job.overrides, "-m", "sweep.folds=2", "sweep.final=ensemble"]
    if not can_be_ensemble(project.prepare(pl.read_parquet("train.parquet"))):
        assert stackfit(*words, status=2).says("one answer for each row")
        return
    stackfit(*words, "train.max_steps=4", "--out", "folds")
    stackfit(
        "predict", "folds/trial_0/fold_1", "folds/trial_0/fold_0", "new.parquet", "--out", "mean.parquet"
    )
    stackfit("predict", "folds", "new.parquet", "--out", "ensemble.parquet")
    mean, found = (
        pl.read_parquet(f"{name}.parquet").drop(pl.selectors.list(pl.selectors.string()))
        for name in ("mean", "ensemble")
    )
    assert_same(found, mean)
    ensemble, table = api.load("folds"), pl.read_parquet("new.parquet")
    assert_same(serve(ensemble, table), ensemble.predict(table))
    assert stackfit("export", "folds", "--out", "model.onnx").says("an ensemble of 2 networks")
    assert len(pl.read_csv("folds/suspects.csv")) == SAMPLES
