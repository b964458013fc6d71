"""The Gymnasium and Stable-Baselines3 faces of a game, and its pictures."""
