"""From masks to tokens. Nothing here imports a framework, or knows of chats.

`loop.py` is guided's own decoding loop, which runs `tasks.py` on a `backend.py`. `hook.py`,
`follower.py` and `guarded.py` are for an engine that keeps its own loop.
"""
