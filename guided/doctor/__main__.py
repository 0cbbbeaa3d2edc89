"""`python -m guided.doctor`, which is `python -m guided doctor`."""

import json
import sys


def main() -> int:
    try:
        from guided import cli
    except Exception as error:  # NumPy is the one library that the doctor itself needs
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        problem = f"guided cannot be imported ({cause}); try: pip install --force-reinstall numpy"
        if "--json" in sys.argv:
            print(json.dumps({"ok": False, "problems": [problem]}))
        print(f"guided: error: {problem}", file=sys.stderr)
        return 1
    return cli.main(["doctor", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
