"""A process that enrols made-up people, and prints each name once it is stored: writer.py LOCATION PREFIX COUNT"""

import sys

import numpy as np

from sellion import Gallery, GalleryError, Template
from sellion.gallery.enrolment import Capture


def made_up(recognizer, rng, surface_bytes=12_000):
    row = rng.integers(-2000, 2000, recognizer.method.width).astype("<i2")
    return Capture(rng.bytes(16), rng.bytes(surface_bytes), Template(recognizer.fingerprint, row.tobytes()))


def main(location, prefix, count):
    with Gallery(location) as gallery:
        rng = np.random.default_rng(list(prefix.encode()))
        captures = [made_up(gallery.recognizer, rng) for _ in range(int(count))]
        print("ready", flush=True)
        sys.stdin.readline()
        for number, capture in enumerate(captures):
            try:
                gallery.enroll(f"{prefix}{number}", capture, force=True)
            except GalleryError as error:
                sys.exit(str(error))
            print(f"{prefix}{number}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
