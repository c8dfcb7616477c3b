"""Arguments in, messages out. Commands import the rest when they run, so that `--help` is quick."""
