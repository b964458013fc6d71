"""Agents that bring a phase-only codebook, with a beam for each probe, and sweep it."""
