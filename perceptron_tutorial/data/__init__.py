"""Users' files as labelled rows: source -> table of cells -> columns, labels and numbers."""
