"""What `examples/anywhere.py` prints, wherever SmolLM2-135M-Instruct runs."""

ANYWHERE = (
    r"\[4, 7\]\n1969\n"
    r"Person\(name='Ada Lovelace', age=36\)\n"
    r"\[Call\(name='get_weather', arguments=\{'city': 'Oslo'\}\)\]\n"
    r"Person\(name='Grace Hopper', age=85\) (0\.[89]|1\.0)\n"
    r"negative\n"
)
