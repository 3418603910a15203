# A model of Shakespeare's characters. Afterwards: stackfit generate RUN --prompt "ROMEO:"
# Data: Tiny Shakespeare, from Karpathy's char-rnn. The last tenth is `val.txt`, as in nanoGPT.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/tinyshakespeare/train.txt
  validation: ${oc.env:STACKFIT_DATA,data}/tinyshakespeare/val.txt
  next_token: {unit: character, context: 64}
