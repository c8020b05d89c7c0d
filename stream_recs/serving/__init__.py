"""What goes out: requests for lists, their options and replies, and lists that are made on demand."""
