"""The LingBot-World 2.0 causal-fast transformer, its checkpoints and its conditioning."""
