# @package _global_
defaults:
  - override /data: digits
  - override /optimizer: sgd
  - override /schedule: one_cycle

train: {epochs: 30}
