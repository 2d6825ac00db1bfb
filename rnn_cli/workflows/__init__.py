"""What a command does, from settings to a run folder. Each hands `training` a `Job`."""
