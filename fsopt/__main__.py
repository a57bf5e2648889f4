import gc

from fsopt.cli import main

# Allocations between garbage collections. At the default of 700, importing the libraries triggers hundreds of
# collections, which take a sixth of a short run and free nothing.
_GC_THRESHOLD = 200_000


def start() -> None:
    """The entry point of the `fsopt` process."""
    gc.set_threshold(_GC_THRESHOLD)
    try:
        main()
    finally:
        gc.freeze()  # skips the final garbage collection at exit


if __name__ == "__main__":
    start()
