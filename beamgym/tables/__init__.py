"""Each user's true level on each beam, the splits, and who the users are."""
