prefer: [tuned, torch]
