"""Poses, lenses, moves and the steps that the model is told."""
