"""The shipped hardware profiles: a TOML file per chip or technology."""
