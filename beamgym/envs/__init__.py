"""The rules of the game, and their Gymnasium and Stable-Baselines3 faces."""
