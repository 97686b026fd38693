"""Edits of a scene, and following a mask through it."""
