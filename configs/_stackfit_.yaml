# The root of every run's config. Its odd name keeps it from hiding a file of the user's.
defaults:
  - data: null
  - network: auto
  - engine: auto
  - optimizer: null  # these have their defaults in the schema, so that `_target_` or a list can replace them
  - schedule: null
  - logger: null
  - sweep: null
  - _self_
  - override hydra/sweeper: grid

hydra:
  run: {dir: ""}  # empty: a fresh folder under runs/
  sweep: {dir: ""}
