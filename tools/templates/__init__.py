"""Lay out the shipped workflows."""
