"""The `perceptron` command: users' files, saved models and plots."""
