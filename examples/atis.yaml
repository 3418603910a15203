# Requests about flights: one model gives a tag for each word and an intent for each sentence.
# Data: ATIS, by Hemphill, Godfrey and Doddington, as Microsoft distributes it with CNTK, without BOS and EOS.
# Each line is {"words": [...], "slots": [...], "intent": "..."}. The corpus belongs to the LDC.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/atis/train.jsonl
  test: ${oc.env:STACKFIT_DATA,data}/atis/test.jsonl
  target: [slots, intent]
