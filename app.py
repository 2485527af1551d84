"""The web app. `conrf app --help` lists its options."""

import sys

from conrf.cli import main

if __name__ == "__main__":
    sys.exit(main(["app", *sys.argv[1:]]))
