prefer: [torch]
