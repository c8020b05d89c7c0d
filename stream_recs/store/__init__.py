"""Keys, encodings and Lua: the only package that talks to Redis."""
