# @package _global_
# Can the network learn one batch by heart? Its training loss should fall to nearly its least value.
data:
  limit: 32
  validation: 0
  augment: {flip: false, shift: 0, crop: 1, rotate: 0, colour: 0, erase: 0, unknown: 0, mixup: 0, own: []}
train: {epochs: 200, batch_size: 32, accumulate: 1, patience: null, max_steps: null, max_time: null, ema: null}
