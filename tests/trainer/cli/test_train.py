from datetime import datetime
from pathlib import Path

from trainer.config import yaml_text
from trainer.storage import folders


def test_a_run_folder_holds_its_files_and_a_row_for_each_epoch(fit):
    run = fit()
    expected = {"config.yaml", "best.ckpt", "last.ckpt", "history.csv", "train.log", "metrics.json"}
    assert expected <= {path.name for path in run.folder.iterdir()}
    assert {"best_epoch", "train_seconds", "samples_per_second", "validation"} <= run.metrics.keys()
    assert run.history["epoch"].to_list() == [1, 2]


def test_without_a_run_file_it_trains_on_the_digits(stackfit):
    assert stackfit("train", "train.epochs=1", "network.layers=[head]").says("validation +digit")


def test_nothing_is_written_beside_the_data(stackfit, run_file, put):
    files = {put(f"é a,b=c/{name}", Path(name).read_bytes()) for name in ("run.yaml", "train.csv")}
    stackfit("train", "é a,b=c/run.yaml")
    assert set(Path("é a,b=c").iterdir()) == files
    assert len(list(Path("runs").rglob("best.ckpt"))) == 1


def test_hydra_run_dir_names_the_folder(stackfit, run_file):
    stackfit("train", run_file, "hydra.run.dir=ut, é=${train.epochs}")
    assert Path("ut, é=2/best.ckpt").is_file()


def test_a_folder_that_holds_a_run_is_refused(fit, stackfit, run_file):
    assert stackfit("train", run_file, "--out", fit().folder, status=2).says("already holds a run")


def test_runs_that_start_in_the_same_second_get_their_own_folders(stackfit, monkeypatch):
    class Frozen(datetime):
        @classmethod
        def now(cls):
            return cls(2030, 1, 1)

    monkeypatch.setattr(folders, "datetime", Frozen)
    assert len({folders.make_fresh_folder("run") for _ in range(4)}) == 4


def test_cfg_job_prints_a_run_file_that_means_the_same(stackfit, run_file, put):
    printed = stackfit("train", run_file, "--cfg", "job", "optimizer=sgd", "data.id=\\${a}").out
    assert yaml_text.load(printed, "printed").values["optimizer"]["type"] == "sgd"
    assert stackfit("check", put("elsewhere/run.yaml", printed), "--cfg", "job").out == printed
    assert not Path("runs").exists()
