"""A mechanism for `diffrax.diffeqsolve`: its term, and a step-size controller that suits it."""
