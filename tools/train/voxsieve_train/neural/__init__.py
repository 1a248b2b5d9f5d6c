"""Training and export of the embedder. Only this package needs PyTorch."""
