"""Sites: their format, how they are made, and the power that a user collects on them."""
