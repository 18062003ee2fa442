"""Writing any file safely: atomically, under a lock, and only over a file of its own kind."""
