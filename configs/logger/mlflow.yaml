type: mlflow
