"""Messages in a schema registry's framing. Start with `decoder`. All but `access` and `framing` need the extra."""
