"""Fits agents, plays them on shared episodes, and reports the results."""
