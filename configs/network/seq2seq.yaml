# Writes a sequence from a text, by a recurrent decoder with attention. The default for a text with a sequence target.
layers:
  - {type: embedding, size: 64}
  - {type: rnn, name: encoder, op: lstm, hidden_size: 96, num_layers: 2, bidirectional: true, dropout: 0.1}
  - type: decoder
    layers:
      - {type: rnn, name: reader, op: lstm, hidden_size: 192}
      - {type: attention, name: context, from: [reader, encoder]}
      - {type: concat, from: [reader, context]}
      - {type: dropout, rate: 0.2}
      - {type: rnn, name: writer, op: lstm, hidden_size: 192}
      - {type: concat, from: [writer, context]}
      - {type: dropout, rate: 0.2}
  - {type: head, loss: {label_smoothing: 0.05}}
