"""The modules of runner.py. They are a package so that none can hide a module of the task's."""
