prefer: [reference, torch]
