"""`data.next_token`: running text, cut into runs of tokens."""
