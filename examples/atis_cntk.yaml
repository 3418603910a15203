# The bidirectional slot tagger of CNTK's language-understanding lab, which reports a token error of 1.83%.
# That figure also counts the BOS and EOS of each sentence: 10,984 test tokens, where this data has 9,198.
# To compare, take (1 - accuracy) * 9198 / 10984. CNTK trained with FSAdaGrad, and this run uses AdamW.
# Data: ATIS, by Hemphill, Godfrey and Doddington, as Microsoft distributes it with CNTK, without BOS and EOS.
# Each line is {"words": [...], "slots": [...], "intent": "..."}. The corpus belongs to the LDC.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/atis/train.jsonl
  test: ${oc.env:STACKFIT_DATA,data}/atis/test.jsonl
  target: slots
  ignore: [intent]
network:
  layers:
    - {type: embedding, size: 150}
    - batch_norm
    - {type: rnn, op: lstm, hidden_size: 150, bidirectional: true}
    - batch_norm
    - head
train: {epochs: 8}
