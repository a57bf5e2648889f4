import gc

from fsopt.cli import main

# New objects between two collections of garbage. At the usual 700, importing the libraries sets off hundreds,
# which take a sixth of a short run and find nothing.
_COLLECT_AFTER = 200_000


def start() -> None:
    """The command, in a process of its own."""
    gc.set_threshold(_COLLECT_AFTER)
    try:
        main()
    finally:
        gc.freeze()  # spares the interpreter a last collection


if __name__ == "__main__":
    start()
