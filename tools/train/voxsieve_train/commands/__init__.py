"""The subcommands. They parse, call and print, and import anything heavy only when they run."""
