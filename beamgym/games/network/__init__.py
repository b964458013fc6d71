"""Many users at once: they arrive with a file, interfere with each other, and leave when they have it."""
