# The median house value of a district: regression, scored in dollars.
# Data: California housing, by R. Kelley Pace and Ronald Barry, in Aurélien Géron's version (GitHub
# ageron/data), with a random fifth of the rows as the test file.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/housing/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/housing/test.csv
  target: median_house_value
