"""Side-by-side measurements. Run them all with `make bench`."""
