"""A namespace to one portable file, and back. Keys are copied by their Redis type, whatever they hold."""
