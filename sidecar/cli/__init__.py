"""The `sidecar` command. A subcommand's module is imported only when it runs, so that each starts quickly."""
