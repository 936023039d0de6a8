"""Reading a request: its body, and the images or tensors in it."""
