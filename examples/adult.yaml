# Whether a person earns over 50,000 dollars: numbers, categories and missing values in one table.
# Data: Adult, by Barry Becker and Ronny Kohavi (UCI repository, CC BY 4.0). Give its two files a header
# line, and drop the test file's first line and the dot after each of its labels.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/adult/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/adult/test.csv
  target: income
  ignore: [fnlwgt]  # a sampling weight, which says nothing about the person
