"""Evidence attention, the K/V store, the schedule and the rollout."""
