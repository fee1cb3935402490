"""The calling conventions of code whose backward pass is called by hand."""
