"""Where true sweeps come from: a cell, a ray-traced site, routes across a site, or measurements."""
