"""`DataLoader.check()`: what is in the data, and which samples would fail or train badly."""
