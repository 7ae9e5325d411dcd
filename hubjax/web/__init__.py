"""What people see of a labelling task in a browser."""
