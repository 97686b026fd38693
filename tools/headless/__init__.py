"""The headless command: a private ComfyUI server, and the shipped workflows run in it."""
