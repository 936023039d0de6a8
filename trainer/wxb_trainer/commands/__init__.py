"""The trainer's subcommands. Each imports numpy only once it runs, so that --help is quick."""
