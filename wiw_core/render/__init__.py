"""Render a scene as another camera sees it."""
