# Forecasting 414 hourly series two days ahead, with one network.
# Data: the hourly part of the M4 competition, by Makridakis, Spiliotis and Assimakopoulos (2018), as rows of
# `series`, `step` and `value`. The test file has the 48 steps that follow each series.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/m4-hourly/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/m4-hourly/test.csv
  target: value
  forecast: {time: step, id: series, horizon: 48}
