"""The proxy's cost in time and memory, beside a bare relay's, on loopback."""
