"""The reader of CoNLL files, with the `data.conll` section that says which of their fields to use."""
