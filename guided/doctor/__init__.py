"""`python -m guided.doctor`: tries everything for real, and reports what works.

`supervisor` runs `examination` in a child process, and `report` words what it found.
"""
