# Which of nine people is speaking: a long table, with a row for each of an utterance's 7 to 29 steps.
# Data: Japanese Vowels, by Kudo, Toyama and Shimbo (UCI repository, CC BY 4.0), as CSV with the columns
# utterance, step, c1 to c12 and speaker.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/japanese-vowels/train.csv
  test: ${oc.env:STACKFIT_DATA,data}/japanese-vowels/test.csv
  target: speaker
  sequence: {id: utterance, order: step}
