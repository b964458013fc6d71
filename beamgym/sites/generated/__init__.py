"""Cities made from a seed. In this folder a place or a direction on the map is a complex number, x + jy."""
