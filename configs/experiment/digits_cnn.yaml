# @package _global_
defaults:
  - override /data: digit_images
  - override /network: cnn

train: {epochs: 10}
