"""Methods of learning that several agents share. None of them is an agent."""
