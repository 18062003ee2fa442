"""What builds on a fit: planning a test, comparing models, and the objective for users' loops."""
