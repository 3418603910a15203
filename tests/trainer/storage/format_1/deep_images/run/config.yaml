data:
  train: images
  validation: 0.1
  test: null
  target:
  - label
  ignore: []
  types: {}
  id: null
  column_order: name
  split:
    group: null
    time: null
    seed: 0
    folds: null
    fold: 0
  format:
    separator: null
    quote: null
    encoding: null
    decimal: null
    day_first: null
    missing: []
    not_missing: []
    skip_rows: []
    pad_rows: false
    sheet: null
  image:
    size: null
    channels: null
  augment: null
  sequence: null
  streams: {}
network:
  layers:
  - type: flatten
    name: flatten
    from: null
    engine: null
    frozen: false
  - type: head
    name: head
    from: null
    engine: null
    frozen: false
    id: null
    target: null
    loss:
      type: null
      class_weights: null
      label_smoothing: 0.0
      delta: 1.0
    weight: 1.0
engine:
  prefer:
  - cudnn
  - tuned
  - torch
optimizer:
  lr: 0.003
  weight_decay: 0.01
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  type: adamw
schedule:
  type: cosine
  warmup: 0.05
train:
  epochs: 1
  batch_size: 16
  seed: 0
  monitor: loss
  patience: 20
  clip_norm: null
  accumulate: 1
  precision: '32'
  accelerator: auto
  devices: 1
  num_nodes: 1
  init_from: null
  threads: null
  checkpoint_every: 60.0
  trace_level: 0
  track_gap_nans: false
logger:
  type: none
sweep:
  params: {}
  objective: null
  trials: null
  workers: null
  folds: null
  seeds: null
plugins: []
