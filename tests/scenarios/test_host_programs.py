"""stackfit within other people's programs, folders and machines."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import numpy as np
import polars as pl
import pytest
import pytorch_lightning
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from lightning_fabric.accelerators import MPSAccelerator
from omegaconf import OmegaConf

import stackfit as api
from layers.runtime.precision import true_float32
from layers.user_code.permission import list_allowed

LAYERS = [{"type": "dense", "units": 8}, {"type": "dropout", "rate": 0.3}, "head"]
SETTINGS = {"network": {"layers": LAYERS}, "train": {"epochs": 2, "batch_size": 8, "accelerator": "cpu"}}
ON_FILE = SETTINGS | {"data": {"train": "rows.csv", "target": "y"}}


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=60).round(3)
    rows = pl.DataFrame({"x": x, "y": 2 * x + 1})
    rows.write_csv("rows.csv")
    return rows


def answers(frame, config=SETTINGS, overrides=()):
    return api.fit(frame, "y", config=config, overrides=overrides).predict(frame)["y"].to_list()


def test_fit_works_within_hydra_main_and_leaves_its_state(frame, monkeypatch):
    Path("conf").mkdir()
    Path("conf/app.yaml").write_text("epochs: 2\njob: ${hydra:job.name}\nstamp: ${now:%Y}\n")
    monkeypatch.setattr(
        sys, "argv", ["app.py", "hydra.job.name=mine", "hydra/job_logging=none", "hydra/hydra_logging=none"]
    )
    monkeypatch.setattr(
        "omegaconf.basecontainer.BaseContainer._resolvers", dict(OmegaConf.create()._resolvers)
    )
    monkeypatch.setattr(HydraConfig.instance(), "cfg", None)
    seen = {}

    def state(config):
        composed = hydra.compose("app", ["epochs=7"], return_hydra_config=True)
        stored = ConfigStore.instance().list("")
        own = composed.epochs, composed.hydra.job.name, config.job, config.stamp
        return own, str(hydra.version.getbase()), stored, dict(config._resolvers)

    @hydra.main(str(Path("conf").resolve()), "app", version_base="1.2")
    def main(config):
        OmegaConf.register_new_resolver("now", lambda _: "my own", replace=True)
        seen["before"] = state(config)
        texts = ["vars.job=${hydra:job.name}", "vars.year=${now:%Y}", "train.seed=${eval:'2 + 3'}"]
        settings = SETTINGS | {"vars": {"used": ["${vars.job}", "${vars.year}"]}}
        seen["model"] = api.fit(frame, "y", config=settings, overrides=[*texts, "optimizer=sgd"])
        with pytest.raises(api.InputError, match="there is no config"):
            api.fit(frame, "y", config={"defaults": ["absent"]})
        seen["after"] = state(config)

    main()
    assert seen["after"] == seen["before"]
    assert (seen["after"][0][2:], seen["after"][1]) == (("mine", "my own"), "1.2")
    config = seen["model"].config
    assert (config.train.seed, config.optimizer.type, config.vars["job"]) == (5, "sgd", "app")
    assert config.vars["year"].isdecimal()


def test_fits_in_threads_give_what_they_give_one_by_one(frame):
    def fitted(seed):
        estimator = api.Regressor(SETTINGS, random_state=seed).fit(frame.select("x"), frame["y"])
        return answers(frame, overrides=[f"train.seed={seed}"]), estimator.predict(frame.select("x")).tolist()

    alone = list(map(fitted, range(3)))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fitted, range(3))) == alone
    assert alone[0] != alone[1]


def test_what_one_thread_allows_is_not_allowed_in_another():
    with api.allowing(["mine"]), ThreadPoolExecutor(1) as pool:
        assert (list_allowed(), pool.submit(list_allowed).result()) == (["mine"], [])


def test_a_mapping_is_a_run_file(frame):
    OmegaConf.save(SETTINGS | {"optimizer": "sgd"}, "run.yaml")
    pythons = {
        "network": {"layers": tuple(LAYERS)},
        "train": SETTINGS["train"] | {"epochs": np.int64(2), "batch_size": "${vars.size}"},
        "vars": {"size": 8},
        "data": {"train": Path("rows.csv"), "target": "y"},
        "optimizer": "sgd",
    }
    app = OmegaConf.create({"n": 2, "run": SETTINGS | {"optimizer": "sgd"}})
    app.run.train.epochs = "${n}"
    wanted = answers(frame, "run.yaml")
    assert api.fit(config=pythons).predict(frame)["y"].to_list() == wanted == answers(frame, app.run)
    assert pythons["optimizer"] == "sgd"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"train": {"epoch": 1}}, r"^config\['train'\]\['epoch'\]: (?s:.*)did you mean `epochs`"),
        ({"optimizer": "sdg"}, r"^config\['optimizer'\]: (?s:.*)`sgd`"),
        ({"callbacks": {"mine": object()}}, r"^config\['callbacks'\]\['mine'\]: (?s:.*)`_target_`"),
        (OmegaConf.create({"train": {"epochs": "${absent}"}}), "absent"),
        (["train.epochs=1"], "`config` cannot be a list"),
    ],
)
def test_a_mistake_in_a_mapping_is_told_by_its_keys(frame, config, said):
    with pytest.raises(api.InputError, match=said):
        api.fit(frame, "y", config=config)


@pytest.fixture
def cudnn():
    backend = torch.backends.cudnn
    yield backend
    backend.allow_tf32 = True


@pytest.mark.parametrize("chosen", [("ieee", "tf32"), ("tf32", "ieee"), ("ieee", "ieee"), ("tf32", "tf32")])
def test_cudnns_precision_is_the_callers_again_after_a_fit(frame, cudnn, chosen):
    cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = chosen
    assert len(answers(frame)) == len(frame)
    with true_float32():
        assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision, cudnn.allow_tf32) == (
            "ieee",
            "ieee",
            False,
        )
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == chosen


def test_tf32_stays_off_until_the_last_thread_has_predicted(cudnn):
    entered, may_leave = threading.Event(), threading.Event()

    def predict():
        with true_float32():
            entered.set()
            may_leave.wait(30)
            return cudnn.allow_tf32

    with ThreadPoolExecutor(1) as pool:
        with true_float32():
            other = pool.submit(predict)
            entered.wait(30)
        may_leave.set()
    assert (other.result(), cudnn.allow_tf32) == (False, True)


def test_a_default_trainer_on_a_mac_trains_as_on_a_cpu(frame, monkeypatch):
    """This torch has no MPS, so it raises for any tensor that is sent there."""

    def trained(trainer):
        module, data = api.lightning(ON_FILE)
        trainer.fit(module, datamodule=data)
        return trainer.test(module, datamodule=data, verbose=False)

    quiet = {"max_epochs": 2, "logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    wanted = trained(pytorch_lightning.Trainer(accelerator="cpu", **quiet))
    with monkeypatch.context() as mac:
        mac.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
        mac.setattr(
            "pytorch_lightning.accelerators.MPSAccelerator.parse_devices", staticmethod(lambda _: [0])
        )
        trainer = pytorch_lightning.Trainer(**quiet)
    assert trainer.strategy.root_device.type == "mps"
    assert trained(trainer) == wanted


def python(*arguments, **options):
    path = os.pathsep.join(filter(None, [".", os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PYTHONSAFEPATH": ""}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300, **options)


def write(name, text="raise SystemExit('a file of the user was run')"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


@pytest.mark.parametrize(
    ("file", "named"),
    [("trainer.py", "trainer.py"), ("layers.py", "layers.py"), ("layers/__init__.py", "layers")],
)
@pytest.mark.parametrize("is_imported", [False, True])
def test_a_module_that_hides_ours_from_a_program_is_named(frame, file, named, is_imported):
    write(file, "")
    own = f"import {named.removesuffix('.py')}\n" * is_imported
    write("script.py", f"{own}import stackfit\nstackfit.fit('rows.csv', 'y')")
    said = python("script.py").stderr
    assert f"{Path(named).resolve()} hides stackfit's own package" in said
    assert "ModuleNotFoundError" not in said


@pytest.mark.slow
def test_a_script_called_trainer_works_beside_a_folder_called_layers(frame):
    write("layers/roads.csv", "a,b")
    script = "import stackfit\ntry: stackfit.fit('rows.csv', 'yy')\nexcept stackfit.InputError as e: print(e)"
    write("trainer.py", script)
    assert "has no column `yy`" in python("trainer.py").stdout


@pytest.mark.slow
def test_the_command_ignores_modules_that_have_our_names(frame):
    write("trainer.py")
    write("layers/__init__.py")
    done = python("-m", "stackfit", "check", "data.train=rows.csv", "data.target=y")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [["train.devices=2"], ["-m", "train.seed=0"], ["-m", "hydra/launcher=submitit_local"]],
    ids=" ".join,
)
def test_workers_ignore_modules_that_have_our_names(frame, words):
    write("trainer.py")
    write("layers.py")
    OmegaConf.save(ON_FILE, "run.yaml")
    command = [sys.executable, "-m", "stackfit", "train", "run.yaml", *words, "--out", "run"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "RuntimeWarning" not in done.stderr
    assert api.load("run").predict(frame).height == len(frame)


def test_a_worker_reads_its_messages_from_another_descriptor_than_standard_input(frame):
    """On Windows, importing SciPy waits for any thread that is reading standard input."""
    write("trainer.py")
    write(
        "child.py",
        "import os, signal\nfrom trainer.processes import serve\n"
        "serve(lambda body, reply: reply([body, os.read(0, 9).decode()]), signal.SIGTERM)",
    )
    script = "from stackfit.packages import import_packages\nimport_packages(owns_process=True)\n"
    script += "from trainer.processes import Child\nchild = Child('child')\nchild.send('hello')\n"
    assert python("-c", script + "print(child.receive())").stdout == "['hello', '']\n"
