# The root of every run's config. Its odd name keeps it from hiding a file of the user's.
defaults:
  - data: null
  - network: auto
  - engine: auto
  - optimizer: adamw
  - schedule: cosine
  - logger: none
  - _self_
  - override hydra/sweeper: grid

hydra:
  run: {dir: ""}  # empty: a fresh folder under runs/
  sweep: {dir: ""}
