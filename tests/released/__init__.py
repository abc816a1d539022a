"""What a release has stored, kept so that tests/live/test_released_data.py can open it in every later one."""
