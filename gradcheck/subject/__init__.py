"""Users' code behind one interface: flat vectors in, flat vectors out, and no trace left."""
