"""The version, in a module that the command and the build can read without other imports."""

__version__ = "1.1.0"
