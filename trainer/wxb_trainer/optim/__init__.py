"""Minimising  mean loss(W·x + b) + λ·ΣW².  Nothing here knows about images or files."""
