"""The search for one user's best beam. Tracking is a sequence of such searches."""
