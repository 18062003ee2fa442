"""One joint type a file. `base` has what a joint must provide."""
