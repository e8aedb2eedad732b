"""What is a key, and masking it."""
