"""Masked PPO: the policy as plain arrays, and its training in torch."""
