# A small CNN over a mel spectrogram. The default for audio, with longer frames for clips of over 4 seconds.
layers:
  - {type: mel_spectrogram, bands: 40}
  - standardize
  - {type: conv2d, name: conv, filters: 32, bias: false}
  - batch_norm
  - relu
  - {type: pool2d, rounding: ceil}
  - {type: conv2d, name: conv_2, filters: 64, bias: false}
  - batch_norm
  - relu
  - {type: pool2d, rounding: ceil}
  - {type: conv2d, name: conv_3, filters: 128, bias: false}
  - batch_norm
  - relu
  - global_pool
  - {type: dropout, rate: 0.3}
  - head
