# How related are two sentences? One encoder reads both, so they share its weights and its vocabulary.
# Data: SICK, by Marelli and others (LREC 2014, CC BY-NC-SA 3.0), whose pairs were rated by crowd workers. Save the
# three parts of SemEval-2014 task 1 as CSV, with the columns sentence1, sentence2, relatedness and entailment.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
vars: {width: 128}
data:
  train: ${oc.env:STACKFIT_DATA,data}/sick/train.csv
  validation: ${oc.env:STACKFIT_DATA,data}/sick/val.csv
  test: ${oc.env:STACKFIT_DATA,data}/sick/test.csv
  target: relatedness
  ignore: entailment
  types: {sentence1: text, sentence2: text}
network:
  layers:
    - type: block
      name: first
      from: sentence1
      layers:
        - {type: embedding, size: "${vars.width}"}
        - {type: conv1d, filters: "${eval:'2 * ${vars.width}'}"}
        - relu
        - {type: global_pool, kind: max}
    - {type: shared, name: second, layer: first, from: sentence2}
    - {type: multiply, name: product, from: [first, second]}
    - {type: subtract, from: [first, second]}
    - {type: abs, name: distance}
    - {type: concat, from: [product, distance]}
    - {type: dropout, rate: 0.2}
    - {type: dense, name: hidden, units: 64}
    - relu
    - head
train: {epochs: 12, batch_size: 32}
