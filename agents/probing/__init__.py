"""Agents that bring probe-only beams of their own."""
