"""The pretrained agent that steers its probes."""
