data: {train: table.csv, target: level}
train: {epochs: 1}
sweep: {workers: 1, folds: 2, trials: 1}
