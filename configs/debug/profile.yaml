# @package _global_
# Where does the time go?
train: {epochs: 1, profiler: simple}
