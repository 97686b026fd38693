"""Depth maps: their files, their kinds, and joining a network's windows."""
