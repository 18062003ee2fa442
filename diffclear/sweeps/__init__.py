"""Many runs of one mechanism, on every core, a GPU or a cluster."""
