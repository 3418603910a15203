"""Using a trained model: predictions and scores. No Lightning here."""
