"""transformers' `Trainer` at its defaults, with no checkpoints. Arguments: MODEL TRAIN.csv TEST.csv TEXT TARGET."""

import json
import sys
import tempfile

import pandas as pd
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments


def main(name: str, train: str, test: str, text: str, target: str) -> None:
    tokenizer, tables = AutoTokenizer.from_pretrained(name), [pd.read_csv(path) for path in (train, test)]
    codes = {label: code for code, label in enumerate(sorted(set(tables[0][target])))}
    learnt, held = (
        [
            {**tokenizer(cell, truncation=True), "label": codes[label]}
            for cell, label in zip(table[text], table[target], strict=True)
        ]
        for table in tables
    )
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(codes))
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, save_strategy="no", logging_strategy="no", disable_tqdm=True)
        trainer = Trainer(model, arguments, train_dataset=learnt, processing_class=tokenizer)
        trainer.train()
        logits, truth, _ = trainer.predict(held)
    print(json.dumps({"accuracy": float((logits.argmax(1) == truth).mean())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
