prefer: [cudnn, torch]
