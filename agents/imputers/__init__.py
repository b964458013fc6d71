"""Imputers: `fit` and `transform` on (users, beams) arrays in dB, where NaN means unprobed."""
