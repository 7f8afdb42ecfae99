import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working folder first on the path, where a user's random.py would be run.
    sys.path[:] = [entry for entry in sys.path if entry not in ("", os.getcwd())]
    from tfdoctor.cli import main

    main()
