"""Simulated machines with known answers, from simulators that share nothing with diffclear."""
