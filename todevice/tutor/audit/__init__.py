"""`todevice audit`: watches a program on the simulator, and reports what it should change."""
