prefer: [native, tuned, torch]
