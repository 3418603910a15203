# stackfit format 2
vars: {}
data:
  train: /tmp/project/pretrained_text/table.csv
  validation: 0.25
  test: null
  limit: null
  target:
  - y
  ignore: []
  types: {}
  combine: {}
  weight: null
  reconstruct: false
  scaling: robust
  partly_labelled: keep
  stray_targets: refuse
  id: id
  column_order: name
  shared_vocabulary: []
  prepared_for:
    review:
      source:
        model: /tmp/project/pretrained_text/model
        revision: null
      whole: false
  split:
    type: auto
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
    year_first: null
    first_year: null
    clock: null
    match_case: false
    missing: []
    not_missing: []
    skip_rows: []
    pad_rows: false
    subtotals: refuse
    flatten: true
    sheet: null
  image:
    size: null
    channels: null
    split_folders: true
  audio:
    rate: null
    seconds: null
  mask:
    ignore: []
    drawn_on: null
    max_values: 16
  augment: null
  sequence: null
  forecast: null
  next_token: null
  streams: {}
network:
  layers:
  - type: pretrained
    name: pretrained
    from: null
    engine: null
    frozen: true
    lr_scale: 0.02
    model: /tmp/project/pretrained_text/model
    revision: null
    output: pooled
    unfreeze: 0
  - type: head
    name: head
    from: null
    engine: null
    frozen: false
    lr_scale: 1.0
    id: null
    target: null
    loss:
      type: null
      class_weights: null
      label_smoothing: 0.0
      delta: 1.0
      levels:
      - 0.1
      - 0.5
      - 0.9
    transform: null
    threshold: null
    positive: null
    calibrate: true
    weight: 1.0
engine:
  prefer:
  - cudnn
  - tuned
  - torch
optimizer:
  no_decay: []
  lr: 0.02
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
  epochs: 2
  batch_size: 16
  seed: 0
  monitor: loss
  patience: 20
  max_steps: null
  max_time: null
  metrics: {}
  ema: null
  keep_epochs: 0
  clip_norm: null
  accumulate: 1
  precision: '32'
  accelerator: cpu
  devices: 1
  num_nodes: 1
  init_from: null
  threads: 1
  checkpoint_every: 60.0
  profiler: null
  trace_level: 0
  track_gap_nans: false
logger:
  type: none
callbacks: {}
sweep:
  params: {}
  objective: null
  trials: null
  workers: null
  folds: null
  seeds: null
  prune: null
plugins: []
