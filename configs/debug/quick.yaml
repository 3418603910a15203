# @package _global_
# Does it run from end to end?
data: {limit: 256}
train: {epochs: 1}
