"""Many runs from one command: choosing them, running them, and ranking them."""
