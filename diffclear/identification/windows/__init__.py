"""Multiple shooting: a recording fitted in windows, each with an unknown state of its own."""
