"""The source clip with its geometry, and the shot made from it."""
