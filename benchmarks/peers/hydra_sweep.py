"""The usual Lightning script under `@hydra.main`. Each field of `Job` is an override, and `-m` sweeps."""

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

from benchmarks.peers.job import Job
from benchmarks.peers.lightning_script import train


@hydra.main(config_name="job", version_base="1.3")
def main(config: DictConfig) -> None:
    train(Job(**config))


if __name__ == "__main__":
    ConfigStore.instance().store("job", Job)
    main()
