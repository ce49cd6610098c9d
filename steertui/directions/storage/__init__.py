"""Keep directions on disk, without ever losing one."""
