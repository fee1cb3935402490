"""`watch`, `gradcheck run` and `pytest --gradcheck`: checks on the calls that other code makes."""
