# Stands in for the plug-in hydra-optuna-sweeper: stackfit runs Optuna itself.
defaults:
  - sampler: tpe
  - _self_

_target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
