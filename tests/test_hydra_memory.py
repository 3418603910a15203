import pytest
from omegaconf import OmegaConf

from tests.hydra_memory import compose_afresh, compose_from_memory
from trainer.config.groups import Groups
from trainer.config.overrides import parse_override


@pytest.mark.parametrize("typed", [[], ["optimizer=sgd"], ["experiment=digits_cnn", "debug=quick"]])
def test_tests_get_the_config_that_users_get(tmp_path, typed):
    choices = [parse_override(each) for each in typed]
    for text in ("train: {epochs: 3}", "optimizer: {lr: 0.5}", "optimizer: sgd", "train: {epochs: 3}"):
        (tmp_path / "run.yaml").write_text(text)
        remembered, fresh = (
            compose(Groups(tmp_path / "run.yaml"), choices, [])[0]
            for compose in (compose_from_memory, compose_afresh)
        )
        for each in (remembered, fresh):  # they name the folder of the first test that composed the file
            each.hydra.searchpath, each.hydra.runtime.config_sources = [], []
        assert OmegaConf.to_yaml(remembered) == OmegaConf.to_yaml(fresh)
        assert OmegaConf.get_type(remembered.hydra) is OmegaConf.get_type(fresh.hydra)
        assert OmegaConf.is_struct(remembered)
