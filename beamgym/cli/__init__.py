"""The `beamgym` command: parses, calls the library, prints."""
