"""A run: one program, and every process that it starts, on one kind of simulated machine.

`run` is the first process's side. Each Python process that descends from it begins in
`startup/sitecustomize.py`, and gets its machine from `inheritance`.
"""
