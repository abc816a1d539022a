"""What each operation does. A method that is marked with `serves` answers one row of the table of operations."""
