{
 "data": {
  "train": "table.csv",
  "validation": 0.25,
  "target": "y",
  "id": "id"
 },
 "network": {
  "layers": [
   {
    "type": "dense",
    "units": 4
   },
   "tanh",
   "head"
  ]
 },
 "optimizer": {
  "lr": 0.02
 },
 "train": {
  "epochs": 2,
  "batch_size": 16,
  "accelerator": "cpu",
  "threads": 1
 }
}
