"""The games that are played on a table: their rules, their simulators and their scores."""
