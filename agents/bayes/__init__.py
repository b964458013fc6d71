"""The adaptive agent: a prior over whole sweeps, its posterior, and the choice of probes."""
