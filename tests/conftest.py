"""The plugins in tests/support that every folder's tests run under."""
pytest_plugins = ["jobs", "sanitizer"]
