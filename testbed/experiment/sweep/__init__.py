"""One experiment over a grid of settings and seeds."""
