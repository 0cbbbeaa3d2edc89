"""`Model`, and the jobs that it does on any engine. Nothing here imports a framework."""
