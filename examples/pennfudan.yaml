# Segmentation: which pixels of a street scene show a pedestrian.
# Data: Penn-Fudan, by Wang, Shi, Song and Shen (2007), who keep the copyright. Its 170 images are scaled to
# 128 x 128, with 136 for training and 34 for testing. A mask holds 1 for a pedestrian and 0 elsewhere.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/pennfudan/train.csv    # the columns `image` and `mask` hold paths
  test: ${oc.env:STACKFIT_DATA,data}/pennfudan/test.csv
  target: mask
