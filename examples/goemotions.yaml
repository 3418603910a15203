# The emotions in a comment: several labels at once, given as cells such as `joy|pride`.
# Data: GoEmotions, rated by people for Demszky and others (Google Research), with the columns `text` and `labels`.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/goemotions/train.csv
  validation: ${oc.env:STACKFIT_DATA,data}/goemotions/val.csv
  test: ${oc.env:STACKFIT_DATA,data}/goemotions/test.csv
  target: labels
