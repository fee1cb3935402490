"""What a check sees of a subject, the noise model, and the one place that decides."""
