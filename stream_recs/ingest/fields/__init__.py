"""Which field of an event each key or column is, and which unread ones might change its meaning."""
