import os
import sys

if __name__ == "__main__":
    # `python -m` searches the working folder first, where a random.py would replace Python's own.
    if sys.path[0] == os.getcwd():
        sys.path.append(sys.path.pop(0))

    from opconform.conformance.cli.main import main

    main()
