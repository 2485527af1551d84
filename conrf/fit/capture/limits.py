"""How large a capture may be. docs/capturing.md lists these. The limit on a picture's pixels is in io/pictures.py."""

MIN_PHOTOS = 3
MAX_PHOTOS = 2000
MAX_UNPOSED_PHOTOS = 500
MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 20 * 10**9
MAX_JSON_BYTES = 50 * 10**6
MAX_VIDEOS = 9
MAX_VIDEO_SECONDS = 600
