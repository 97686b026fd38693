"""Lay out the shipped workflows and the help pages."""
