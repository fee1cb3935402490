"""Sources of truth. Each returns evidence, and never a verdict."""
