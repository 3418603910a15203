# The functions of a gene: several labels at once, given as 14 columns of 0 and 1.
# Data: yeast, by Elisseeff and Weston, with Mulan's split of 1,500 and 917 rows, as CSV.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/yeast/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/yeast/test.csv
  combine: {functions: [Class*]}
  target: functions
