# An autoencoder of normal fetal heart recordings. `stackfit predict` gives unusual ones a high `reconstruction_error`.
# Data: the UCI repository's Cardiotocography, by Campos and Bernardes, as ADBench has it. A random fifth of the
# rows is the test file, and the training file has the normal ones of the rest, without the column `anomaly`.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/cardio/train_normal.csv
  test: ${oc.env:STACKFIT_DATA,data}/cardio/test.csv
  reconstruct: true
