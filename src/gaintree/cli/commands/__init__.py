"""One module per command, each with a `run_command`. `app.py` imports only the invoked one."""
