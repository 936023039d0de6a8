"""The models that ship with wxb. README.md beside this file is their card."""
