# Distil a trained run into a network with one small hidden layer, through the loss in distillation.py.
#   stackfit train examples/distil/teacher.yaml --out runs/teacher
#   stackfit train examples/distil/student.yaml --out runs/student
# The student predicts and exports without the teacher, and without that file.
defaults: [{data: digit_images}]  # the teacher's data, so its classes and validation rows are the same
data:
  augment: {shift: 1}             # the teacher is asked about the shifted images too
network:
  layers:
    - flatten
    - {type: dense, name: hidden, units: 64}
    - relu
    - type: head
      loss:
        _target_: distillation.Distillation
        fields: [image]
        layers: [hidden]
        teacher: runs/teacher     # from the working folder
        teacher_features: hidden
optimizer: {lr: 0.01}
train: {epochs: 40, batch_size: 64}
