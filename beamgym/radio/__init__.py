"""Arrays, element patterns, codebooks, channels and blockage: pure functions."""
