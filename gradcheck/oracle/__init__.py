"""Ways to measure the true gradient, and how far each measurement can be trusted."""
