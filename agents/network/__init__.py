"""The agents of the network game."""
