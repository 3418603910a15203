# Ten kinds of everyday sound, from a table with a column of paths.
# Data: ESC-10, labelled by Piczak (doi:10.7910/DVN/YDEPUT, CC BY 3.0): the loudest second of each clip, at
# 16 kHz. The tables have the columns `audio`, `label` and `fold`, with 320 training and 80 test clips.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/esc10/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/esc10/test.csv
  target: label
  ignore: fold
