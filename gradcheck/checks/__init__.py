"""One question a file. Each asks an oracle for evidence, and hands it to `core.decide`."""
