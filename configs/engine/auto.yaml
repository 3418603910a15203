prefer: [cudnn, tuned, torch]
