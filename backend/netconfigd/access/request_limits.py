"""The most that any one request may carry, whatever the policy says."""

MAX_WORDS = 200
MAX_TEXT_CHARACTERS = 4096
MAX_PROFILE_FILES = 3
MAX_TABLE_FILES = 8
MAX_COMMAND_CHARACTERS = 20_000
MAX_NUMBER = 2**48
# Nothing else runs while texts and lists are read. This is room for the largest matrix of cross traffic.
MAX_VALUES = 1_100_000
# Of a recording, in one request or reply.
MAX_PART_BYTES = 1024 * 1024
