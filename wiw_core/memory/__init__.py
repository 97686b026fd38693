"""Where keys and values live: the plan, the store on the device, and the archive."""
