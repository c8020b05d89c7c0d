"""What the product is measured against. Each is a script, run as a process of its own."""
